"""The memory as a service: MCP tools, a JSON API and a web page."""
