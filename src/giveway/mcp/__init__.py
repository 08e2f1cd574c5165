"""The MCP server, through which an agent starts flows and keeps the board."""
