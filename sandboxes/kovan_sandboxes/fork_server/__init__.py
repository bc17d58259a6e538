"""A fork server loads one language once, and forks a confined child for each sandbox."""
