"""How a sandbox gets its task's data, from n8n or from kovan's engine."""
