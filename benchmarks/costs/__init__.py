"""Benchmarks of giveway by itself. Each function plays one round and adds it to the tally."""
