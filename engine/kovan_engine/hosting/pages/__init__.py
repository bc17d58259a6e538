"""Executions as HTML: the pages of `kovan serve`, and the report of `kovan run`."""
