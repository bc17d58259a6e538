"""Fits `socket` and `ssl` to connections that the runner makes. It guards nothing: the runner and the kernel do."""
