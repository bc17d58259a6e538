"""JavaScript's rules for the values in items and parameters, for every node to share."""
