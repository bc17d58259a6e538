"""Matches tasks to the offers of runners, over n8n's protocol and kovan's own."""
