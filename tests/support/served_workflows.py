"""Small n8n exports for the service's tests, written in a line or two."""

from itertools import pairwise

VERSIONS = {"webhook": 2.1, "set": 3.4, "code": 2, "wait": 1.1, "respondToWebhook": 1.4, "executeWorkflow": 1.2}


def node(kind, name=None, version=None, extra=None, **parameters):
    return {
        "name": name or kind,
        "type": f"n8n-nodes-base.{kind}",
        "typeVersion": version or VERSIONS.get(kind, 1),
        "parameters": parameters,
        **(extra or {}),
    }


def webhook(path, mode="lastNode", method="POST", **parameters):
    return node("webhook", **{"path": path, "httpMethod": method, "responseMode": mode, "options": {}} | parameters)


def assign(name="set", **fields):
    kinds = {int: "number", str: "string"}
    rows = [{"id": key, "name": key, "type": kinds[type(value)], "value": value} for key, value in fields.items()]
    return node("set", name, assignments={"assignments": rows}, options={})


def chain(name, *nodes, **settings):
    """A workflow whose nodes follow each other. Its id is its name."""
    nodes = [each | {"id": each["name"], "position": [200 * index, 0]} for index, each in enumerate(nodes)]
    links = {a["name"]: {"main": [[{"node": b["name"], "type": "main", "index": 0}]]} for a, b in pairwise(nodes)}
    settings = {"executionOrder": "v1"} | settings
    return {"id": name, "name": name, "nodes": nodes, "connections": links, "settings": settings}
