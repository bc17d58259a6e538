"""Sessions and subtenants."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kovan import Client, CodeFailed, InvalidTask, LimitExceeded, Overloaded, SessionLost
from kovan_broker.queues import FairQueues, Share, Task
from kovan_common.protocol import ScriptTerms
from kovan_common.tasks.requester import TaskRequest
from tests.support.runner_process import is_alive
from tests.support.scripts import WHERE, broker_and_runner, wait_until, wait_until_gone


@pytest.fixture(scope="module")
def small():
    """One slot for each language, and so 128 MiB for idle sessions. Its JavaScript runs in wasm."""
    variables = {"N8N_RUNNERS_MAX_CONCURRENCY": "1", "KOVAN_MEMORY_MIB": "64", "KOVAN_JAVASCRIPT_RUNTIME": "wasm"}
    with Client(environment=variables) as client:
        yield client


def test_a_python_session_keeps_variables_and_files_and_survives_an_exception(client):
    with client.session(language="python") as session:
        assert session.execute("total = n\ndef fail(): 1 / 0\nopen('a', 'w').write('1')", inputs={"n": 1}).files
        with pytest.raises(CodeFailed) as caught:
            session.execute("total += 1\nprint('so far')\nfail()")
        assert (caught.value.line, caught.value.stdout, "1 / 0" in caught.value.traceback) == (3, "so far\n", True)
        result = session.execute("[total, open('a').read(), twice(n)]", tools={"twice": lambda n: 2 * n})
        assert (result.value, result.stdout, result.files) == ([2, "1", 2], "", {})
        with pytest.raises(CodeFailed, match="given no tool named 'twice'"):
            session.execute("twice(1)")
        assert len(session.execute("'x' * (9 << 20)").value) == 9 << 20
        assert session.execute("open('a', 'w').write('2')").files == {"a": b"2"}


@pytest.mark.parametrize("kind", ["small", "embedded", "remote"])
def test_a_javascript_session_keeps_its_declarations(request, kind):
    first = """import { basename } from 'node:path'
    const { a, b: [c] } = { a: 1, b: [2] }; let total = twice(a), empty
    function twice(n) { return 2 * n }
    class Box { n = 5 }"""
    with request.getfixturevalue(kind).session(language="typescript") as session:
        session.execute(first)
        with pytest.raises(CodeFailed, match="boom") as caught:
            session.execute("total += c; tool()\nthrow new Error('boom')", tools={"tool": lambda: 1})
        assert caught.value.line == 2
        result = session.execute("const a: number = 3; [total, twice(a), new Box().n, basename('x/y'), empty]")
        assert result.value == [4, 6, 5, "y", None]
        session.execute("function inner() { return 1 }; function outer() { return inner() }")
        assert session.execute("function inner() { return 2 }; [outer(), inner.name]").value == [2, "inner"]


@pytest.mark.parametrize("kind", ["small", "embedded"])
def test_a_failed_step_leaves_no_timer_or_rejection_for_the_next(request, kind):
    code = """let n = 0; setInterval(() => n++, 1); tool().then(() => { throw new Error('later') })
    Promise.reject(new Error('first')); Promise.reject(new Error('second')); 0"""
    with request.getfixturevalue(kind).session() as session:
        with pytest.raises(CodeFailed, match="first"):
            session.execute(code, tools={"tool": lambda: 1})
        assert session.execute("n").value == 0


def test_a_closed_session_leaves_no_process_or_file(client):
    with client.session(language="python") as session:
        pid, folder = session.execute("open('a', 'w').close()\n" + WHERE).value
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    wait_until_gone(pid, folder)
    with pytest.raises(SessionLost, match="closed"):
        session.execute("1")


def test_closing_a_session_stops_its_running_step(client):
    printed = threading.Event()
    with ThreadPoolExecutor() as threads:
        with client.session(language="python") as session:
            place = session.execute(WHERE).value
            step = threads.submit(session.execute, "print(1)\nwhile True: pass", on_output=lambda *_: printed.set())
            assert printed.wait(60)
        assert isinstance(step.exception(), SessionLost)
    wait_until_gone(*place)


def test_an_idle_session_expires(client):
    with client.session(language="python", idle_s=2) as session:
        wait_until_gone(*session.execute(WHERE).value)
        with pytest.raises(SessionLost, match="idle_s"):
            session.execute("1")


def test_a_limit_ends_the_session_and_later_steps_say_so(client):
    with client.session(language="python") as session:
        with pytest.raises(InvalidTask, match="memory_mib"):
            session.execute("1", limits={"memory_mib": 64})
        session.execute("a = 1")
        with pytest.raises(LimitExceeded):
            session.execute("while True: pass", limits={"timeout_s": 0.2})
        with pytest.raises(SessionLost, match="timed out"):
            session.execute("a")


def test_a_session_whose_runner_is_lost_says_so():
    with (
        broker_and_runner(["python"]) as served,
        Client(served.url, served.token) as client,
        client.session(language="python") as session,
    ):
        place = session.execute(WHERE).value
        served.runner.kill()
        wait_until_gone(*place)
        with pytest.raises(SessionLost, match="runner"):
            session.execute("1")


def test_idle_sessions_hold_no_slot_and_count_against_their_tenants_memory(small):
    with contextlib.ExitStack() as stack:
        modest, first, second = (
            stack.enter_context(small.session(language="python", subtenant=name)) for name in ("a", "b", "b")
        )
        modest.execute("kept = 1")
        for session in (first, second):
            session.execute("kept = b'x' * (55 << 20)")
        assert small.execute("1", language="python").value == 1
        assert (modest.execute("kept").value, second.execute("len(kept) >> 20").value) == (1, 55)
        with pytest.raises(SessionLost, match="more than 128 MiB"):
            first.execute("len(kept)")


def test_a_runner_that_is_short_of_memory_ends_its_largest_session():
    with Client(environment={"KOVAN_RUNNER_MEMORY_MIB": "250"}) as client, client.session(language="python") as session:
        session.execute("kept = b'x' * (160 << 20)")
        pid = session.execute(WHERE).value[0]
        tools = {"wait": lambda: wait_until(lambda: not psutil.pid_exists(pid))}
        client.execute("kept = b'x' * (60 << 20)\nwait()", language="python", tools=tools)
        with pytest.raises(SessionLost, match="neared its memory limit"):
            session.execute("1")


def test_a_tenants_sessions_are_bounded_in_number(embedded):
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(embedded.session(language="python")) for _ in range(1000)]
        with pytest.raises(Overloaded, match="1000 open sessions"):
            stack.enter_context(embedded.session())
        for session in sessions[:257]:
            session.execute("1")
        with pytest.raises(SessionLost, match="more than 256 idle"):
            sessions[0].execute("1")


def test_a_subtenant_shares_no_wasm_worker(small):
    def is_small(process):
        return process.environ().get("KOVAN_MEMORY_MIB") == "64"

    def worker_of(**options):
        """The process that uses the most CPU during the script's loop."""
        (runner,) = (each for each in psutil.Process().children() if is_alive(each) and is_small(each))
        looks = []

        def look():
            looks.append(used := {})
            for child in runner.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    used[child.pid] = child.cpu_times().user

        small.execute("await look(); for (let n = 0; n < 2e7; n++); await look()", tools={"look": look}, **options)
        before, after = looks
        return max(before.keys() & after.keys(), key=lambda pid: after[pid] - before[pid])

    own, subtenants = worker_of(), worker_of(subtenant="a")
    assert own != subtenants != worker_of(subtenant="b")
    wait_until(lambda: not psutil.pid_exists(subtenants))


def test_the_next_slot_goes_to_the_subtenant_that_holds_fewest_and_an_idle_one_costs_nothing():
    queues = FairQueues()
    queues.set_share("t", Share())
    for at, name in enumerate("aaaab"):
        queues.add(Task("t", TaskRequest("python", {}, script=ScriptTerms(subtenant=name)), b"", submitted_at=at))
    started = []
    while task := next(queues.candidates(), None):
        queues.start(task)
        started.append(task)
    assert [task.subtenant for task in started] == list("abaaa")
    for task in started:
        queues.stop(task)
    assert not (queues.tenants["t"].lanes or queues.tenants["t"].subtenants)
