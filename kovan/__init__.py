"""Run untrusted JavaScript and Python, alone (`Client`) or as n8n workflows (`run_workflow`).

Names load on first use, so that the sidecar imports nothing of the engine.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kovan.client import *  # noqa: F403
    from kovan.scripting.call import ScriptResult as ScriptResult
    from kovan.scripting.sessions import AsyncSession as AsyncSession
    from kovan.scripting.sessions import Session as Session
    from kovan.workflows import *  # noqa: F403
    from kovan_common.protocol import Usage as Usage
    from kovan_common.tasks.errors import *  # noqa: F403

_HOMES = {
    "kovan.client": "AsyncClient Client Result",
    "kovan.scripting.call": "ScriptResult",
    "kovan.scripting.sessions": "AsyncSession Session",
    "kovan.workflows": "Engine Hooks Run Workflow WorkflowFailed WorkflowRefused load_workflow run_workflow",
    "kovan_common.tasks.errors": "BrokerUnavailable CodeFailed InvalidResult InvalidTask LimitExceeded NoRunner "
    "Overloaded RunnerLost SessionLost TaskError Unauthorized",
    "kovan_common.protocol": "Usage",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'kovan' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
