"""The connections to n8n and to kovan's own broker, over which tasks arrive."""
