"""The HTTP Request node."""
