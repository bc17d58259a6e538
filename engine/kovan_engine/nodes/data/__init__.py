"""Nodes that reshape items' fields, and lists of items."""
