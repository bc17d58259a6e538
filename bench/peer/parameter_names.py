"""Write down which parameters n8n reads for each of kovan's node types, so that kovan can ignore the others too.

    PEER_DIR=... python -m bench.peer.parameter_names

Run it after upgrading the n8n that kovan is compared with, and after adding one of n8n's node types.
"""

import json
import operator
import os
import re
from collections import defaultdict
from pathlib import Path

from kovan_engine import nodes
from kovan_engine.model.packages import AI, BASE

ONLY_SHOWN = ("notice", "callout", "button", "curlImport")  # kinds of parameter that hold no setting
COMPARISONS = {"eq": "eq", "not": "ne", "gte": "ge", "lte": "le", "gt": "gt", "lt": "lt"}


def matches(version, condition):
    if not isinstance(condition, dict):
        return version == condition
    [(test, limit)] = condition["_cnd"].items()
    if test == "between":
        return limit["from"] <= version <= limit["to"]
    return getattr(operator, COMPARISONS[test])(version, limit)


def mode_of(parameter, siblings):
    """`?resume=form` if the parameter applies only while another has one of some values, and none is its default."""
    for key, values in parameter.get("displayOptions", {}).get("show", {}).items():
        is_plain = all(isinstance(value, str | bool) and re.fullmatch(r"\w+", str(value)) for value in values)
        defaults = [each.get("default") for each in siblings if each["name"] == key]
        if is_plain and (defaults or key == "@tool") and not any(default in values for default in defaults):
            return f"?{key}={'|'.join(map(str, values))}"
    return ""


def names(properties, version, prefix="", outer_mode=""):
    for each in properties:
        shown, hidden = (each.get("displayOptions", {}).get(key, {}).get("@version") for key in ("show", "hide"))
        if each.get("type") in ONLY_SHOWN or (shown and not any(matches(version, one) for one in shown)):
            continue
        if hidden and any(matches(version, one) for one in hidden):
            continue
        mode = outer_mode if prefix else mode_of(each, properties)
        yield prefix + each["name"] + mode
        if each.get("type") in ("collection", "fixedCollection") or "values" in each:
            yield from names(each.get("values") or each.get("options", ()), version, f"{prefix}{each['name']}.", mode)


def descriptions():
    for package in (BASE, AI):
        path = Path(os.environ["PEER_DIR"], "n8n/node_modules", package, "dist/types/nodes.json")
        yield from ((f"{package}.{each['name']}", each) for each in json.loads(path.read_bytes()))


def main():
    table = defaultdict(dict)
    for kind, description in descriptions():
        if kind not in nodes.TYPES:
            continue
        versions = description["version"] if isinstance(description["version"], list) else [description["version"]]
        having = defaultdict(list)
        for version in versions:
            for name in dict.fromkeys(names(description["properties"], version)):
                having[name].append(version)
        groups = defaultdict(list, {tuple(versions): []})
        for name, found in sorted(having.items()):
            groups[tuple(found)].append(name)
        table[kind] |= {" ".join(f"{each:g}" for each in found): " ".join(group) for found, group in groups.items()}
    Path(nodes.__file__).with_name("n8n_parameters.json").write_text(json.dumps(table, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
