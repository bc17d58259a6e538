"""The health port: probes, metrics and the runner page."""
