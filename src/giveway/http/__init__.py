"""The HTTP server: parse, call an operation, present."""
