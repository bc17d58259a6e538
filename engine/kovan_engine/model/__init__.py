"""The engine's data: items, values, files, the graph and the run object."""
