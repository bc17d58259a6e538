"""Connections that the runner makes for a task, to the hosts that its tenant's `network` lists."""
