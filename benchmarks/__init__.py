"""giveway beside its peers, and its costs by itself. See README.md."""
