"""What user code may know about its execution: other nodes, paired items, static data."""
