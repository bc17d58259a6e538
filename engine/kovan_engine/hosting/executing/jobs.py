"""An execution in memory: its row, its workflow and its run."""

import os
from dataclasses import dataclass
from typing import Any

from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.storage.records import Execution, Submission, now_ms
from kovan_engine.hosting.storage.runs import RunWriter
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run


@dataclass(slots=True)
class Job:
    execution: Execution
    deployed: Deployed
    run: Run

    def submission(self) -> Submission:
        return Submission(self.execution, RunWriter(self.run).progress())


def new_job(
    execution_id: int, deployed: Deployed, node: str, items: Items | None, mode: str, output: int = 0, **columns: Any
) -> Job:
    """A job that starts at the trigger `node`. `columns` are further fields of its `Execution`."""
    stored = deployed.stored
    execution = Execution(
        execution_id, stored.tenant, stored.workflow_id, stored.version, mode, "new", now_ms(), **columns
    )
    run = Run.start(deployed.workflow, items, node=node, output=output, id=str(execution_id), mode=mode)
    run.resume_token = new_resume_token(deployed)
    run.link_key = new_resume_token(deployed) if deployed.package_waits else None
    return Job(execution, deployed, run)


def new_resume_token(deployed: Deployed) -> str | None:
    return os.urandom(32).hex() if deployed.is_resumable else None
