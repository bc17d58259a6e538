"""Tries whether the operator's Python packages load, in the way that a task would load them."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing

from msgspec.structs import replace

from kovan_common import json_text
from kovan_sandboxes.doctor.checks import exchange, receive, simple_task
from kovan_sandboxes.fork_server.client import ForkServer, ForkServerError
from kovan_sandboxes.protocol import frames

StartServer = Callable[[frozenset[str]], Awaitable[ForkServer]]  # given what to preload


def listed(policies: Iterable[frames.Policy]) -> dict[str, frames.Policy]:
    """Each package that is allowed by name, with the policy that gives it least memory."""
    most_first = sorted(policies, key=lambda policy: -policy.memory_mib)
    return {name: policy for policy in most_first for name in policy.python_packages if name != "*"}


async def why_not_loading(name: str, policy: frames.Policy, start: StartServer) -> str | None:
    """None if a task can import the package. Each gets a fork server of its own, so that none can fail another."""
    task = simple_task(f"__import__({name!r})\nreturn []", replace(policy, python_dialect="full"))
    try:
        with closing(await start(frozenset({name}))) as server, closing(await server.fork()) as child:
            ending = await exchange(child, task)
            while isinstance(ending, frames.Call):  # it printed
                ending = await receive(child)
    except ForkServerError as error:
        return str(error)
    except (EOFError, ConnectionError):
        return "Importing it crashes or ends the process"
    except TimeoutError:
        return "Importing it does not finish"
    if isinstance(ending, frames.LimitPassed):
        return f"Importing it passes a task's {ending.limit} limit"
    return str(json_text.decode(ending.error)["message"]) if isinstance(ending, frames.Failed) else None
