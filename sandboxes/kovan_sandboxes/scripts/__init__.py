"""What the sandboxes of both languages do for a script. `kovan_common/scripts.py` has the messages."""
