"""Nodes that run their author's code in a sandbox."""
