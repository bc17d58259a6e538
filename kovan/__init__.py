"""The front door: commands, settings and the public Python API."""
