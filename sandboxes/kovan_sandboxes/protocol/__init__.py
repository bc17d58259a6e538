"""What the runner, a fork server and a sandbox say to each other."""
