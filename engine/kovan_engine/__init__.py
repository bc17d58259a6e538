"""Runs n8n workflow exports: the run object, the loop, nodes, storage, triggers and the queue."""
