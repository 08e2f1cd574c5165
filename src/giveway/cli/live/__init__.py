"""Following runs while they go: a tree on a terminal, and plain lines elsewhere."""
