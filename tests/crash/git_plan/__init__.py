"""Kills the processes of examples/git_plan while it works, and checks the repository."""
