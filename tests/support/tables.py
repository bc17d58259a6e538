"""A short way to write Data Table nodes, and what makes their recorded results comparable."""

import json
import re

from tests.support.engines import node

# Cases hold dates before 2026 alone, so a later one is the time of the run.
_NOW = re.compile(r"20(2[6-9]|[3-9]\d)-\d\d-\d\dT[\d:.]+Z")
_RANDOM_ID = re.compile(r'("(?:id|projectId|dataTableId|deletedTableId)": )"\w+"')


def steady(summary):
    """Without what differs from run to run: the time, random ids, and the project that only n8n has."""
    text = _RANDOM_ID.sub(r'\1"<id>"', _NOW.sub("<now>", json.dumps(summary)))
    return json.loads(text, object_hook=lambda found: {key: found[key] for key in found if key != "project"})


def by_name(name):
    return {"__rl": True, "mode": "name", "value": name}


def create(name, table, columns, **parameters):
    listed = {"column": [{"name": column, "type": kind} for column, kind in columns.items()]}
    fixed = {"resource": "table", "operation": "create", "tableName": table, "columns": listed}
    return node(name, "dataTable", 1.1, fixed | parameters, executeOnce=True)


def where(*conditions):
    """Each is a column, a condition and perhaps a value."""
    keys = ("keyName", "condition", "keyValue")
    return {"filters": {"conditions": [dict(zip(keys, each, strict=False)) for each in conditions]}}


def values(schema=None, **cells):
    listed = [{"id": column, "displayName": column, "type": kind} for column, kind in (schema or {}).items()]
    return {"columns": {"mappingMode": "defineBelow", "value": cells, "schema": listed}}


FROM_INPUT = {"columns": {"mappingMode": "autoMapInputData", "value": {}, "schema": []}}
