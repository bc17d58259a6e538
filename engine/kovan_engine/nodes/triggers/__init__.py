"""Nodes that start an execution of `kovan serve`, or answer its caller."""
