"""Outgoing HTTP: the one client behind the HTTP Request node and `helpers.httpRequest`."""
