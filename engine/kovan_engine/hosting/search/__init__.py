"""Finds executions by their words and their time.

An index that was written with each execution would slow every webhook. So a trigger only notes the executions that come
to rest, and `indexer.py` later takes them in *groups*: one row has the hashes of all words of up to 64 executions. A
search looks through the groups' hashes, which is little to read, and then at the executions that have all its hashes,
and at those that are in no group yet. So the index decides how fast a search is, and never what it finds.
"""
