"""How tasks share the runner's slots, cores and memory."""
