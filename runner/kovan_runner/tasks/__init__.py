"""One task, from its settings to its last message."""
