"""The confined processes in which user code runs, and the rules that they share."""
