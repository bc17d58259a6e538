"""A task as its requester sees it: what is sent, what comes back, and how it can fail."""
