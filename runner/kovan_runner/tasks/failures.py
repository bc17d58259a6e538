"""The ways in which the runner itself ends a task. Each names the cause and, for a limit, its setting."""

from typing import NamedTuple

from kovan_common import json_text
from kovan_common.constants import MIB
from kovan_runner.config import Tenant
from kovan_runner.tenants import TenantState
from kovan_sandboxes.protocol.frames import SCRATCH_FILES


class Failure(NamedTuple):
    message: str
    description: str | None = None
    limit: str | None = None
    # Continue-on-fail covers what the task's own code brought about, and nothing that went wrong around it.
    continuable: bool = False
    job: int | None = None  # which of a resident's jobs was the cause, if that is known. 0 is none of them

    def error(self) -> bytes:
        blame = {} if self.job is None else {"job": self.job}
        return json_text.encode({"message": self.message, "description": self.description, **blame})

    def result(self, item_indexes: range | None) -> bytes:
        """What continue-on-fail makes of it: one error item, or one for each input item."""
        item = json_text.encode({"json": {"error": self.message}})
        if item_indexes is None:
            return b'{"result":[%b]}' % item
        items = (b'%b,"pairedItem":{"item":%d}}' % (item[:-1], index) for index in item_indexes)
        return b'{"result":[%b]}' % b",".join(items)


def _over_limit(limit: str, what: str, remedy: str, setting: str) -> Failure:
    # The setting is in the message, because continue-on-fail keeps nothing else.
    return Failure(f"{what}. {remedy}, or ask the operator to raise {setting}.", None, limit, continuable=True)


def time_limit(tenant: Tenant, timeout_s: float) -> Failure:
    what = f"Task execution timed out after {timeout_s:g} {'second' if timeout_s == 1 else 'seconds'}, its time limit"
    return _over_limit("time", what, "Look for an endless loop, give it fewer items", tenant.setting("timeout_s"))


def memory_limit(tenant: Tenant, peak: int) -> Failure:
    """`peak` is in bytes, or 0 if unknown. It varies, so it stays out of the message, which may become an item."""
    what = f"The task was stopped at its memory limit of {tenant.policy.memory_mib} MiB"
    failure = _over_limit("memory", what, "Give it fewer items at a time", tenant.setting("memory_mib"))
    description = f"Its peak was {peak // MIB} MiB, with the runtime, and it asked for more." if peak else None
    return failure._replace(description=description)


def output_limit(tenant: Tenant) -> Failure:
    what = f"The task was stopped at its output limit of {tenant.policy.output_mib} MiB"
    return _over_limit("output", what, "Return or log less at a time", tenant.setting("output_mib"))


def scratch_limit(tenant: Tenant, limit: int) -> Failure:
    what = f"The task was stopped at its scratch folder's limit of {limit // MIB} MiB and {SCRATCH_FILES} files"
    setting = tenant.setting("scratch_mib")
    if limit < tenant.policy.scratch_mib * MIB:
        setting = f"the size of the runner's TMPDIR or /dev/shm, of which a task gets half whatever {setting} says"
    return _over_limit("scratch", what, "Write less, delete files that it no longer needs", setting)


def scratch_budget(cause: str) -> Failure:
    remedy = "Write less, run fewer tasks at once"
    return _over_limit(
        "scratch", f"The task was stopped because {cause}", remedy, "the size of the runner's TMPDIR or /dev/shm"
    )


def call_limit(tenant: Tenant) -> Failure:
    what = f"The task was stopped at its limit of {tenant.calls} log lines and calls"
    return _over_limit("calls", what, "Log less", tenant.setting("calls"))


def buffer_limit(state: TenantState) -> Failure:
    tenant, limit_mib = state.config, state.incoming.limit // MIB
    what = f"The data for this tenant's tasks passed the runner's buffer limit of {limit_mib} MiB"
    setting = tenant.setting("buffer_mib") if limit_mib == tenant.buffer_mib else "the container's memory limit"
    return _over_limit("buffer", what, "Give it fewer items, run fewer large tasks at once", setting)


def runner_memory(used_mib: int, limit_mib: int, setting: str) -> Failure:
    what = (
        f"The runner neared its memory limit of {limit_mib} MiB and stopped its largest task, which held {used_mib} MiB"
    )
    return _over_limit("memory", what, "Give it fewer items at a time", setting)


def crashed(tenant: Tenant) -> Failure:
    return Failure(
        "The task's sandbox ended unexpectedly.",
        "It crashed or was killed, most often because the host or container ran out of memory. "
        f"A task may use {tenant.policy.memory_mib} MiB ({tenant.setting('memory_mib')}).",
    )


def integration_hung(tenant: Tenant, timeout_s: float) -> Failure:
    what = f"The integration hung: its code ran for {timeout_s:g} s without a break, which is its time limit"
    return _over_limit("time", what, "Look for an endless loop, give it fewer items", tenant.setting("timeout_s"))


def integration_crashed(last_words: str) -> Failure:
    return Failure("The integration's process crashed or was killed.", last_words[:1000] or None)


def misbehaved(how: str) -> Failure:
    return Failure(f"The task was stopped because its sandbox sent {how}.")


def no_sandbox(reason: str) -> Failure:
    return Failure(f"The task could not be started. {reason.rstrip('.')}.", "`kovan doctor` checks this host.")


def bad_settings() -> Failure:
    return Failure("The task's settings are malformed: they need `code` and `nodeMode` as text.")


def no_settings() -> Failure:
    return Failure("The broker did not send the task's settings after the runner had accepted it.")


def no_data() -> Failure:
    return Failure(
        "n8n did not send the task's data. Give the node fewer items, or read less of other nodes' output.",
        "n8n sends nothing when the data is too long for one JavaScript string, which holds about 512 MiB.",
    )


def unknown_tenant() -> Failure:
    return Failure("This runner does not serve the task's tenant.")


def shutting_down() -> Failure:
    return Failure(
        "The task was stopped because its runner shut down.",
        "N8N_RUNNERS_LAUNCHER_GRACEFUL_SHUTDOWN_TIMEOUT says how long a stopping runner waits for its tasks.",
    )
