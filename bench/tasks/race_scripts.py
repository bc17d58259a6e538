"""Times Python scripts through the embedded client, beside pydantic-monty if that is installed.

pip install pydantic-monty && python -m bench.tasks.race_scripts

The two take turns, with a pause between calls as an application would make. Each figure is a median of wall time.
"""

import contextlib
import importlib.util
import os
import statistics
import time

from kovan import Client

ROUNDS, PAUSE_S, TOOL_CALLS = 300, 0.005, 100
TINY = "sum(n * k for k in range(10))"
CALLING = f"for k in range({TOOL_CALLS}):\n    twice(k)"
LOOP = "total = 0\nfor k in range(1_000_000):\n    total += k * k % 7\ntotal"
PRINTING = "for k in range(1000):\n    print(k)"
TOOLS = {"twice": lambda n: 2 * n}


async def twice(n):
    return 2 * n


def kovan_cases(stack):
    client = stack.enter_context(Client())
    session = stack.enter_context(client.session(language="python"))
    return client, {
        "a fresh script": lambda: client.execute(TINY, language="python", inputs={"n": 7}),
        "a step in a session": lambda: session.execute(TINY, inputs={"n": 7}),
        "a tool's round trip": lambda: client.execute(CALLING, language="python", tools=TOOLS),
        "an async tool's round trip": lambda: client.execute(CALLING, language="python", tools={"twice": twice}),
        "a loop of a million turns": lambda: client.execute(LOOP, language="python"),
        "a loop that prints 1,000 lines": lambda: client.execute(PRINTING, language="python"),
    }


def monty_cases(stack):
    from pydantic_monty import Monty

    pool = stack.enter_context(Monty())
    session = stack.enter_context(pool.checkout())

    def fresh(code, **options):
        with pool.checkout() as own:
            own.feed_run(code, **options)

    return {
        "a fresh script": lambda: fresh(TINY, inputs={"n": 7}),
        "a step in a session": lambda: session.feed_run(TINY, inputs={"n": 7}),
        "a tool's round trip": lambda: fresh(CALLING, external_lookup=TOOLS),
        "a loop of a million turns": lambda: fresh(LOOP),
        "a loop that prints 1,000 lines": lambda: fresh(PRINTING, print_callback=lambda *_: None),
    }


def milliseconds(work):
    time.sleep(PAUSE_S)
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def main():
    with contextlib.ExitStack() as stack:
        client, cases = kovan_cases(stack)
        racers = {"kovan": cases} | (
            {"monty": monty_cases(stack)} if importlib.util.find_spec("pydantic_monty") else {}
        )
        for case in cases:
            rounds = 5 if "loop" in case else 30 if "tool" in case else ROUNDS
            entered = {name: racer[case] for name, racer in racers.items() if case in racer}
            times = [list(map(milliseconds, entered.values())) for _ in range(rounds)]
            medians = [
                statistics.median(own) / (TOOL_CALLS if "tool" in case else 1) for own in zip(*times, strict=True)
            ]
            print(f"{case:32}", *(f"{name} {ms:7.2f} ms " for name, ms in zip(entered, medians, strict=True)))
        for megabytes in (10, 100):
            files, started = {"in": os.urandom(megabytes * 10**6)}, time.perf_counter()
            result = client.execute("import os\nos.rename('in', 'out')", language="python", files=files)
            took_s, peak_mib = time.perf_counter() - started, result.usage.peak_memory_bytes >> 20
            assert result.files["out"] == files["in"]
            print(f"{megabytes} MB in and out: {took_s:.2f} s, and {peak_mib} MiB in the sandbox")
        print("load average", os.getloadavg()[0])


if __name__ == "__main__":
    main()
