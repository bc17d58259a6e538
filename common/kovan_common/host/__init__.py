"""What the kernel tells about the container and about a child's process."""
