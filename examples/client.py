"""Run untrusted code from an application: `python examples/client.py`. It needs no server.

To use a `kovan broker` instead, write `Client("http://127.0.0.1:5679", token)`.
"""

from kovan import Client, LimitExceeded

ORDERS = [{"id": 1, "net": 100}, {"id": 2, "net": 250}]

with Client(environment={"N8N_RUNNERS_TASK_TIMEOUT": "3"}) as client:
    taxed = client.run(
        "return { ...$json, gross: $json.net * $vars.rate }", ORDERS, per_item=True, variables={"rate": 1.2}
    )
    print(taxed.rows)

    code = "print('adding', len(_items))\nreturn [{'total': sum(item['json']['gross'] for item in _items)}]"
    total = client.run(code, taxed.items, language="python")
    print(total.rows, total.logs)

    try:
        client.run("while (true) {}")
    except LimitExceeded as error:
        print(f"stopped at the {error.limit} limit")
