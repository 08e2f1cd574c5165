"""A seeded simulation that holds the real scheduler against a naive reading of the rules."""
