"""Nodes that steer items: they branch, join, loop, wait and call."""
