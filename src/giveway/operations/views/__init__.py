"""What the store holds, in the shape that HTTP answers and `--json` prints."""
