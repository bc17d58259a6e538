"""Random settings of the flow nodes, over awkward values. Several nodes share each workflow's input."""

import json

from tests.support.engines import chain, code, export, node

VALUES = {
    "string": ["", " ", "a", "A", "abc", "aBc", "b", "5", "true", "İ"],
    "number": [0, 1, -1, 5, 2.5, "5", "", " ", "0x10", "1e1", "abc", True, [], [5]],
    "boolean": [True, False, "true", "FALSE", "yes", "0", "1", "", 0, 1, 2],
    "dateTime": [
        *("2024-03-05", "2024-03-05T00:00:00Z", "2024-03-05T01:00:00+01:00", "2024-03-06 10:00:00", "", "soon"),
        *("Tue, 05 Mar 2024 00:00:00 GMT", "March 4, 2024", 1709596800000),
    ],
    "array": [[], [1, 5], ["a", "B"], [None], [[1]], "[1, 5]", "['a']", "a", {}, [True]],
    "object": [{}, {"a": 1}, "{}", '{"a": 1}', "{a: 1}", [], "x", 3],
}
_SCALAR = ["empty", "notEmpty", "equals", "notEquals"]
_TEXT = ["contains", "notContains", "startsWith", "notStartsWith", "endsWith", "notEndsWith", "regex", "notRegex"]
OPERATIONS = {
    "string": [*_SCALAR, *_TEXT],
    "number": [*_SCALAR, "gt", "lt", "gte", "lte"],
    "boolean": [*_SCALAR, "true", "false"],
    "dateTime": [*_SCALAR, "after", "before", "afterOrEquals", "beforeOrEquals"],
    "array": [
        "empty",
        "notEmpty",
        "contains",
        "notContains",
        "lengthEquals",
        "lengthNotEquals",
        "lengthGt",
        "lengthLte",
    ],
    "object": ["empty", "notEmpty"],
}
OLD_OPERATIONS = {
    "string": ["equal", "notEqual", *_TEXT],
    "number": ["equal", "notEqual", "smaller", "smallerEqual", "larger", "largerEqual"],
    "boolean": ["equal", "notEqual"],
    "dateTime": ["after", "before"],
}
KEYS = [1, "1", 2, "2", 0, "0", True, "true", False, None, "", [], "[]", [1], "[1]", {"a": 1}, '{"a":1}', "x", "X"]
FIELDS = [1, "t", None, "", {"a": 1}, {"b": 2, "a": None}, {"a": {"c": ""}}, [1, 2], [None], [{"a": 1}], {"0": 7}]


def _source(name, rows):
    return code(name, f"return {json.dumps(rows)}.map(json => ({{json}}));")


def _some(random, **choices):
    """Each key with one of its values, or left out so that its default applies."""
    return {key: random.choice(values) for key, values in choices.items() if random.random() < 0.7}


def _fan_out(sources, nodes):
    links = [("Start", source["name"]) for source in sources]
    links += [(source["name"], 0, each["name"], index) for each in nodes for index, source in enumerate(sources)]
    # A last node that cannot fail keeps the status from hanging on the others' order.
    end = node("End", "noOp", position=[0, 999])
    for row, each in enumerate([*sources, *nodes]):
        each["position"] = [0, row]
    return export([*sources, *nodes, end], [*links, ("Start", "End")])


def _operands(random, kind, count):
    pool = [*VALUES[kind], None]
    return [_some(random, a=pool, b=pool) | _some(random, a=pool) for _ in range(count)]


def _typed_conditions(random, kind):
    conditions = []
    for _ in range(random.choice([1, 1, 1, 2])):
        operation = random.choice([*OPERATIONS[kind], "exists", "notExists"])
        chosen = {"type": kind, "operation": operation}
        right = random.choice(["={{ $json.b }}", random.choice(VALUES[kind][:3])])
        if operation in ("empty", "notEmpty", "exists", "notExists", "true", "false"):
            chosen["singleValue"], right = True, ""
        elif kind == "array":
            chosen["rightType"] = "number" if "length" in operation else "any"
            right = random.choice([0, 1, 2, "2"] if "length" in operation else [1, "a", "b", "1", True])
        elif "egex" in operation:
            right = random.choice(["^a", "/B/i", "^$", "\\d", "/a/g"])
        conditions.append({"leftValue": "={{ $json.a }}", "rightValue": right, "operator": chosen})
    options = _some(random, caseSensitive=[True, False], typeValidation=["strict", "loose", "loose"], version=[1, 2, 3])
    return {"options": options, "conditions": conditions, "combinator": random.choice(["and", "or"])}


def typed(random):
    kind = random.choice(list(VALUES))
    nodes = []
    for number in range(4):
        name, version = random.choice([("if", 2), ("if", 2.3), ("filter", 2.2), ("switch", 3), ("switch", 3.4)])
        parameters = {"conditions": _typed_conditions(random, kind)}
        if name == "switch":
            options = _some(random, fallbackOutput=["none", "extra", 0, 1, 5], allMatchingOutputs=[True, False])
            parameters = {"rules": {"values": [parameters, {"conditions": _typed_conditions(random, kind)}]}}
            parameters["options"] = options
        on_error = random.choice(["continueRegularOutput", "continueErrorOutput"])
        nodes.append(node(f"N{number}", name, version, parameters, onError=on_error))
    return _fan_out([_source("In", _operands(random, kind, 6))], nodes)


def untyped(random):
    kind = random.choice(list(OLD_OPERATIONS))
    nodes = []
    for number in range(4):
        name, version = random.choice([("if", 1), ("filter", 1), ("switch", 1), ("switch", 2)])
        operations = OLD_OPERATIONS[kind] + ["isEmpty", "isNotEmpty"] * (
            name != "switch" and kind in ("string", "number")
        )
        rights = ["={{ $json.b }}", *VALUES[kind][:3]]
        rules = [_some(random, operation=operations, value2=rights) for _ in range(random.randint(1, 2))]
        if name == "switch":
            rules = [rule | _some(random, output=[0, 1, 3]) for rule in rules] if version == 1 else rules
            parameters = {"dataType": kind, "value1": "={{ $json.a }}", "rules": {"rules": rules}}
            parameters |= _some(random, fallbackOutput=[-1, 0, 1, 3])
        else:
            parameters = {"conditions": {kind: [rule | {"value1": "={{ $json.a }}"} for rule in rules]}}
            combining = {"combineOperation": ["all", "any"]} if name == "if" else {"combineConditions": ["AND", "OR"]}
            parameters |= _some(random, **combining)
        nodes.append(node(f"N{number}", name, version, parameters, onError="continueRegularOutput"))
    return _fan_out([_source("In", _operands(random, kind, 4))], nodes)


def by_number(random):
    rows = [_some(random, a=[0, 1, 2, 3, 4, -1, "1", "x", 1.5, None, True, ""]) for _ in range(4)]
    number = "={{ $json.a }}"
    choices = [
        ("switch", 1, {"mode": "expression", "output": number}),
        ("switch", 2, {"mode": "expression", "output": number, "outputsAmount": 3}),
        ("switch", 3.2, {"mode": "expression", "output": number, "numberOutputs": 3}),
        ("limit", 1, {"maxItems": number}),
        ("limit", 1, {"maxItems": number, "keep": "lastItems"}),
        ("splitInBatches", random.choice([1, 2, 3]), {"batchSize": number}),
        ("wait", 1.1, {"amount": "={{ typeof $json.a == 'number' ? $json.a / 100 : $json.a && 'x' }}"}),
    ]
    nodes = [node(f"N{at}", *choice, onError="continueRegularOutput") for at, choice in enumerate(choices)]
    return _fan_out([_source("In", rows)], nodes)


def _merge(random):
    version = random.choice([1, 2, 2.1, 2.1, 3, 3.2, 3.2])
    if version == 1:
        modes = ["mergeByIndex", "multiplex", "mergeByKey", "mergeByKey", "keepKeyMatches", "removeKeyMatches"]
        parameters = {"mode": random.choice(modes), "propertyName1": "k", "propertyName2": "k"}
        return version, parameters | _some(random, join=["inner", "outer"], overwrite=["blank", "undefined"])
    rules = ["addSuffix", "preferInput1", "preferLast" if version >= 3 else "preferInput2"]
    clash = _some(random, mergeMode=["deepMerge", "shallowMerge"]) | {"resolveClash": random.choice(rules)}
    # Together with a deep merge, n8n's `overrideEmpty` writes into the items of earlier nodes.
    clash |= _some(random, overrideEmpty=[True]) if clash.get("mergeMode") == "shallowMerge" else {}
    options = _some(random, clashHandling=[{"values": clash}])
    way = random.choice([0, 0, 0, 1, 2])
    if version >= 3:
        parameters = {"combineBy": ["combineByFields", "combineByPosition", "combineAll"][way]}
    else:
        parameters = {"combinationMode": ["mergeByFields", "mergeByPosition", "multiplex"][way]}
    if way == 0:
        pairs = {"advanced": True, "mergeByFields": {"values": [{"field1": "k", "field2": random.choice("kkkv")}]}}
        parameters |= random.choice([pairs, {"fieldsToMatchString": "k"}]) if version >= 3 else pairs
        modes = ["keepMatches", "keepNonMatches", "keepEverything", "enrichInput1", "enrichInput2"]
        parameters |= _some(random, joinMode=modes, outputDataFrom=["both", "input1", "input2"])
        options |= _some(random, fuzzyCompare=[True], multipleMatches=["all", "first"])
    elif way == 1:
        options |= _some(random, includeUnpaired=[True])
    return version, {"mode": "combine", **parameters, "options": options}


def merges(random):
    keys = random.sample(KEYS, 2) + random.choice([KEYS[:4], KEYS[4:9], KEYS[9:13]])
    sources = [
        _source(name, [_some(random, k=keys, v=FIELDS) | {name: at} for at in range(random.choice([0, 2, 3, 3, 4, 4]))])
        for name in "AB"
    ]
    nodes = [node(f"N{number}", "merge", *_merge(random), onError="continueRegularOutput") for number in range(4)]
    return _fan_out(sources, nodes)


def sub_workflows(random):
    odd = {"leftValue": "={{ $json.n % 2 }}", "rightValue": 1, "operator": {"type": "number", "operation": "equals"}}
    steps = [
        node("Odd", random.choice(["if", "filter"]), 2.2, {"conditions": {"conditions": [odd]}}),
        code("Twice", "return [...items, ...items].map(({json}) => ({json}));"),
        code("Reverse", "return items.reverse();"),
        code("Fail", "if (items.some(item => item.json.n == 2)) throw new Error('two'); return items;"),
        code("Mode", "return items.map(({json}) => ({...json, mode: $mode}));"),
        node("Last", "limit", 1, {"keep": "lastItems"}),
    ]
    child = chain(*random.sample(steps, random.randint(0, 2)))
    if len(child["nodes"]) > 1 and random.random() < 0.4:  # the last node runs twice
        child["connections"]["Start"]["main"][0].append(
            {"node": child["nodes"][-1]["name"], "type": "main", "index": 0}
        )
    sources = [
        {"inputSource": "passthrough"},
        {"workflowInputs": {"values": [{"name": "n", "type": "number"}, {"name": "absent"}]}},
        {"inputSource": "jsonExample", "jsonExample": '{"n": 1, "z": []}'},
    ]
    triggers = [(1, {}), (1.1, random.choice(sources)), (1.2, random.choice(sources))]
    if random.random() < 0.85:
        child["nodes"][0] = node("Start", "executeWorkflowTrigger", *random.choice(triggers))
    parameters = {"source": "parameter", "workflowJson": json.dumps(child), "mode": random.choice(["once", "each"])}
    parameters["options"] = {"waitForSubWorkflow": random.random() < 0.9}
    on_error = _some(random, onError=["continueRegularOutput", "continueErrorOutput"])
    rows = [{"n": n, "other": "x"} for n in random.sample(range(1, 6), 3)]
    return chain(
        _source("In", rows), node("Call", "executeWorkflow", random.choice([1, 1.2, 1.3]), parameters, **on_error)
    )


GENERATORS = {
    "typed conditions": typed,
    "untyped conditions": untyped,
    "numbers as parameters": by_number,
    "merge": merges,
    "sub-workflow": sub_workflows,
}
