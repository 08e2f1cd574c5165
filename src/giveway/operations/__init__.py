"""What Python, the command line and HTTP all do: send commands, read views, host workers."""
