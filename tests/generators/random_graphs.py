"""Random workflow graphs, which try the scheduler: joins, dead branches, cycles and node settings."""

from tests.support.engines import code, export, node


def random_graph(random):
    count = random.randint(1, 4) if random.random() < 0.9 else 12
    numbers = [random.randint(0, 12) for _ in range(count)]
    nodes, links = [code("Src", f"return {numbers}.map(n => ({{n}}));")], [("Start", 0, "Src", 0)]
    ports = [("Src", 0)]
    cycles = []
    for number in range(random.randint(3, 9)):
        made, inputs, outputs = _random_node(random, number)
        made["position"] = [200 * random.randint(1, 4), 100 * random.randint(-1, 2)]
        nodes.append(made)
        for index in range(inputs):
            feeders = random.choices([0, 1, 2], [1, 16, 4])[0]
            for sender, output in dict.fromkeys(random.choices(ports, range(2, len(ports) + 2), k=feeders)):
                links.append((sender, output, made["name"], index))
        if made["type"].endswith("splitInBatches") or (inputs > 1 and random.random() < 0.1):
            cycles.append((made["name"], random.randrange(inputs), len(ports)))
        ports += [(made["name"], output) for output in range(outputs)]
    for name, index, first_port in cycles:
        sender, output = random.choice(ports[first_port:])
        links.append((sender, output, name, index))
    random.shuffle(nodes)
    random.shuffle(links)
    return export(nodes, dict.fromkeys(links), executionOrder=random.choice(["v0", "v1"]))


def _random_node(random, number):
    """A node, and how many inputs and outputs it has."""
    kind = random.choices(list(_KINDS), [5, 3, 2, 1, 2, 2, 2, 1, 1])[0]
    version, parameters, inputs, outputs = _KINDS[kind](random)
    made = node(f"{kind}{number}", kind, version, parameters)
    for setting, chance in (("alwaysOutputData", 0.08), ("executeOnce", 0.06), ("disabled", 0.06)):
        if random.random() < chance:
            made[setting] = True
    if kind in ("code", "stopAndError") or random.random() < 0.05:
        made["onError"] = random.choice(["continueRegularOutput", "continueErrorOutput"])
        outputs += made["onError"] == "continueErrorOutput"
    return made, inputs, outputs


def _conditions(random):
    chosen = {"type": "number", "operation": random.choice(["gt", "lt"])}
    condition = {"leftValue": "={{ $json.n }}", "rightValue": random.choice([-1, 3, 6, 9, 99]), "operator": chosen}
    return {"conditions": {"conditions": [condition]}}


def _merge(random):
    inputs = random.choice([2, 2, 3, 4])
    return random.choice(
        [
            (1, {"mode": random.choice(["append", "wait", "mergeByIndex", "passThrough"])}, 2, 1),
            (2.1, {"mode": random.choice(["append", "chooseBranch"])}, 2, 1),
            (3.2, {"mode": random.choice(["append", "chooseBranch"]), "numberInputs": inputs}, inputs, 1),
            (3, {"mode": "combine", "combineBy": "combineByPosition", "numberInputs": inputs}, inputs, 1),
        ]
    )


def _code(random):
    each = {"mode": "runOnceForEachItem"}
    parameters = random.choice(
        [
            {"jsCode": "return [];"},
            {"jsCode": "return [{n: $input.all().length, from: $prevNode.name, run: $runIndex}];"},
            {"jsCode": "return [{n: 1}, {n: 8}];"},
            {"jsCode": "if ($json.n % 2) throw new Error('odd'); return {n: $json.n / 2};", **each},
            {"jsCode": "try { return {n: $('Src').item.json.n}; } catch { return {n: 0, lost: true}; }", **each},
        ]
    )
    return 2, parameters, 1, 1


def _loop(random):
    version = random.choice([1, 2, 3, 3])
    return version, {"batchSize": random.choice([1, 1, 2, 3])}, 1, min(version, 2)


_KINDS = {
    "merge": _merge,
    "if": lambda random: (2.2, _conditions(random), 1, 2),
    "filter": lambda random: (2.2, _conditions(random), 1, 1),
    "switch": lambda _: (3.2, {"mode": "expression", "numberOutputs": 3, "output": "={{ ($json.n ?? 0) % 3 }}"}, 1, 3),
    "noOp": lambda _: (1, {}, 1, 1),
    "code": _code,
    "splitInBatches": _loop,
    "limit": lambda random: (1, {"keep": random.choice(["firstItems", "lastItems"])}, 1, 1),
    "stopAndError": lambda _: (1, {"errorMessage": "stop"}, 1, 1),
}
