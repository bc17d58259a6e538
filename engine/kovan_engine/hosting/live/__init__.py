"""What makes workflows live: their files, webhooks and schedules, and the server that holds them."""
