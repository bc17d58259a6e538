"""The runner page. It shows counts and the names of tenants, and nothing of any task's code or data."""
