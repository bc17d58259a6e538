"""Tests the promises of confinement on this host, from inside real sandboxes."""
