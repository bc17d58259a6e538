"""Outgoing HTTP: the HTTP Request node and `helpers.httpRequest`, on one client."""

NODES = {"n8n-nodes-base.httpRequest": "kovan_engine.http.node:HttpRequest"}
