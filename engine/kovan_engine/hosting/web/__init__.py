"""The HTTP side of `kovan serve`: webhooks, the API, and who may call them."""
