"""The MCP Server Trigger. `docs/chat.md` is the manual."""
