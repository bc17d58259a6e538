"""The Python sandbox. Start reading at worker.py, and then task.py."""
