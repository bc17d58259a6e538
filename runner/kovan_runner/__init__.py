"""The sidecar: holds the tokens and the connections, and runs no user code itself."""
