"""Runs an ordinary Python script, or the steps of a session, as `python file.py` would."""
