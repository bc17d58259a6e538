"""Node types, in groups."""
