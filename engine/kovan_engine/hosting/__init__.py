"""What `kovan serve` and `kovan worker` put around the loop: storage, triggers, the queue, the API and the pages."""
