"""The Python interface. The package's top level exports it."""
