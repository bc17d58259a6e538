"""Users' data on its way through the runner: how it is passed on unread, checked, and bounded."""
