"""`kovan check`: what in a set of n8n exports would not work, found without running any of it."""
