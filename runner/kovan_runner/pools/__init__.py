"""Sandboxes: the runner's end of each one's socket, and the pools that have them ready before a task needs one."""
