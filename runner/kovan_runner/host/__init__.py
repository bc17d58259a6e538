"""What the kernel tells about the container and about a sandbox's process."""
