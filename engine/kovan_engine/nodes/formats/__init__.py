"""Nodes that turn one format into another: dates, hashes, markup and files."""
