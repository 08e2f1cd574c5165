"""SQLite: one file, and the processes of one machine."""
