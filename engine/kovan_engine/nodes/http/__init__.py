"""The HTTP Request node."""

NODES = {"n8n-nodes-base.httpRequest": "kovan_engine.nodes.http.http_request:HttpRequest"}
