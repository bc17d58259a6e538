"""Workflows for the tests and the benchmark of the pages."""

import json

from tests.support.engines import chain, code, export, node

ORDERS = """const customers = ['Ada Lovelace', 'Grace Hopper', 'Alan Turing', 'Edsger Dijkstra'];
console.log('Reading', 240, 'orders');
return Array.from({ length: 240 }, (_, i) => ({
  id: 1001 + i, customer: customers[i % 4], total: 20 + ((i * 37) % 180),
  paid: i % 5 !== 4, country: i === 2 ? 'CH' : 'DE',
}));"""
INVOICE = """const rates = { DE: { vat: 0.19 }, FR: { vat: 0.2 } };
const { id, total, country } = $json;
console.log(`Invoice ${id}: ${total} EUR, ${country}`);
const vat = total * rates[country].vat;
return { id, total, vat: Math.round(vat * 100) / 100 };"""
IS_PAID = {"leftValue": "={{ $json.paid }}", "operator": {"type": "boolean", "operation": "true", "singleValue": True}}


def orders():
    """Such as people build: a branch, a loop, a join, and a node that fails on one order."""

    def field(name, value):
        row = {"id": name, "name": name, "type": "string", "value": value}
        return {"assignments": {"assignments": [row]}, "includeOtherFields": True}

    check = {"conditions": {"combinator": "and", "conditions": [IS_PAID], "options": {}}}
    nodes = [
        code("Read orders", ORDERS, position=[200, 0]),
        node("Paid?", "if", 2.2, check, position=[400, 0]),
        node("In batches", "splitInBatches", 3, {"batchSize": 16}, position=[640, 90]),
        code("Send reminders", "return $input.all();", position=[860, 170]),
        node("Mark ready", "set", 3.4, field("state", "ready"), position=[640, -90]),
        node("Merge", "merge", 3, position=[1020, -74]),
        node("Write invoice", "code", 2, {"mode": "runOnceForEachItem", "jsCode": INVOICE}, position=[1220, -74]),
        node("Collect", "aggregate", 1, {"aggregate": "aggregateAllItemData"}, position=[1400, -74]),
    ]
    links = [
        ("Start", "Read orders"),
        ("Read orders", "Paid?"),
        ("Paid?", "Mark ready"),
        ("Paid?", 1, "In batches", 0),
        ("In batches", 1, "Send reminders", 0),
        ("Send reminders", "In batches"),
        ("Mark ready", "Merge"),
        ("In batches", 0, "Merge", 1),
        ("Merge", "Write invoice"),
        ("Write invoice", "Collect"),
    ]
    return export(nodes, links) | {"id": "orders", "name": "Invoice the day's orders"}


def named(name, workflow):
    return workflow | {"id": name, "name": name}


def rows(count):
    return code(
        "Rows", f"return Array.from({{length: {count}}}, (_, id) => ({{id, email: `user${{id}}@example.com`}}))"
    )


def many_items(count):
    return named(f"{count} items", chain(rows(count), node("Pass", "noOp")))


def many_runs(count):
    nodes = [rows(count // 2), node("Loop", "splitInBatches", 3, {"batchSize": 1}), node("Pass", "noOp")]
    links = [("Start", "Rows"), ("Rows", "Loop"), ("Loop", 1, "Pass", 0), ("Pass", "Loop")]
    return named(f"{count} runs", export(nodes, links))


def many_nodes(count):
    return named(f"{count} nodes", chain(rows(30), *(node(f"Step {number}", "noOp") for number in range(count - 2))))


def with_markup(text):
    """The text is in every place that a page shows."""
    source = f"""const text = {json.dumps(text)};
console.log(text);
$execution.customData.set('key', text);
const binary = {{ [text]: {{ data: 'aGk=', fileName: text, mimeType: text }} }};
return [1, 2].map(() => ({{ json: {{ [text]: text }}, binary }}));"""
    nested = code("Nested", "return [{json: {deep: [$input.first().json], half: '\\ud83d'}}]")
    return chain(code(text, source), nested, code("Throws", f"throw new Error({json.dumps(text)})")) | {"name": text}
