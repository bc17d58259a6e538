"""An execution's own address, `/form-waiting/<id>`: it shows whatever its form has come to, and takes the answers."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from kovan_engine.model.definition import Definition
from kovan_engine.model.files import FileStore
from kovan_engine.model.run import NodeHistory, Run
from kovan_engine.node import fixed
from kovan_engine.nodes.forms import rendering
from kovan_engine.nodes.forms.answers import TURN_FIELD, is_from_own_page
from kovan_engine.nodes.forms.page import FORM_TYPE, TRIGGER_TYPE, Ending, Look, Page
from kovan_engine.nodes.forms.submission import failure_page, submit
from kovan_engine.nodes.triggers.http_trigger import Accepted, Request
from kovan_engine.nodes.triggers.replies import Reply, file_headers, refusal, reply_with

PATIENT = "patient"  # in the query of a browser that already shows that the workflow is at work
FILE = "file"  # in the query, the number of one of the ending's files


class WaitingForm:
    """`status` is the execution's. `is_kept` says whether its run will still be stored once it has succeeded."""

    def __init__(self, workflow: Definition, run: Run, status: str, files: FileStore, *, is_kept: bool) -> None:
        self._workflow, self._run, self._status, self._files, self._is_kept = workflow, run, status, files, is_kept
        waits_for = (run.suspension.webhook if run.suspension and status == "waiting" else None) or {}
        self._page = msgspec.convert(waits_for["page"], Page) if "page" in waits_for else None
        self._waits_at_ending = waits_for.get("resume") == "form" and not self._page

    async def serve(self, request: Request, suffix: str) -> Reply | Accepted:
        page, here = self._page, request.to_root + request.waiting_path
        if page and suffix != page.suffix and request.method == "GET" and not suffix:
            return rendering.see_other(f"{here}/{page.suffix}")
        if page and suffix != page.suffix:
            return refusal(404, "The execution has no form at this path.")
        if request.method == "POST":
            return await self._take(request, here)
        if page:
            return rendering.form_page(page)
        if self._status in ("error", "crashed"):
            return msgspec.structs.replace(failure_page(self._look()), status=200)  # as in n8n
        if self._status == "canceled":
            return rendering.problem_page(409, "This form was closed", "Its owner has stopped it.", self._look())
        if ending := self._ending():
            return await self._show_ending(ending, request, here)
        if self._status == "success":
            return rendering.ending_page(Ending(self._look()))
        return rendering.working_page(self._look(), f"{here}&{PATIENT}")

    async def _take(self, request: Request, here: str) -> Reply | Accepted:
        page = self._page
        if is_from_own_page(request) and not (page and request.body[TURN_FIELD] == page.turn):
            message = "This page had been sent before, or its time has run out, so these answers were not taken."
            return rendering.problem_page(409, "Already sent", message, self._look(), onward=here)
        if page:
            return await submit(page, request, self._files, self._workflow.settings)
        if self._ending():  # n8n's ending posts to say that it was shown, and this is the answer that it gets
            noted = reply_with("firstEntryJson")
            return Accepted(None, noted) if self._waits_at_ending else noted
        return refusal(409, f'The execution "{self._run.id}" is not waiting for a form.')

    async def _show_ending(self, ending: Ending, request: Request, here: str) -> Reply | Accepted:
        """The execution goes on once its ending is shown. If it would forget its files, it waits for the last one."""
        numbers = [str(number) for number in range(len(ending.files))]
        if (wanted := request.query.get(FILE)) in numbers:
            descriptor = ending.files[int(wanted)]
            reply = Reply(await self._files.read(descriptor), "bytes", 200, _download_headers(descriptor))
        else:
            reply = rendering.ending_page(ending, f"{here}&{FILE}=")
        goes_on = self._waits_at_ending and request.method == "GET"
        return Accepted(None, reply) if goes_on and (self._is_kept or not numbers or wanted == numbers[-1]) else reply

    def _ending(self) -> Ending | None:
        forms = [name for name, node in self._workflow.nodes.items() if node.type == FORM_TYPE]
        if self._run.suspension and self._waits_at_ending:
            forms = [self._run.suspension.node]
        shown = (NodeHistory(self._run, name).state.get("ending") for name in forms)
        return next((msgspec.convert(each, Ending) for each in shown if each), None)

    def _look(self) -> Look:
        """For pages that no node describes: the trigger's, as far as that needs no expression."""
        triggers = (node.parameters for node in self._workflow.nodes.values() if node.type == TRIGGER_TYPE)
        given: Mapping[str, Any] = next(triggers, {})
        plain = {
            name: value for name, value in {**given, **(given.get("options") or {})}.items() if "{{" not in str(value)
        }
        plain = {name: fixed(value) for name, value in plain.items()}
        return Look.of(plain.get("formTitle"), plain)


def _download_headers(descriptor: dict[str, Any]) -> dict[str, str]:
    name = quote(str(descriptor.get("fileName") or "file"), safe="", errors="replace")
    private = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return file_headers(descriptor) | private | {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
