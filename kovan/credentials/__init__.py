"""What `kovan credentials` does, and how `kovan run` reaches stored credentials."""
