"""What executes workflows under a server or a worker, with each step kept in the store."""
