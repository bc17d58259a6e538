"""What a running node may ask of the engine. Each call names a node, which must be one of its own job's."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

from kovan_common.tasks.requester import Language
from kovan_engine.errors import NodeError
from kovan_engine.execution.sub_workflows import find_stored, outputs_of, parse_inline, start_of
from kovan_engine.http import oauth2
from kovan_engine.http.messages import Response
from kovan_engine.http.redaction import SHORTEST_WITHIN_DATA, Redactor, quoted_in, texts_in
from kovan_engine.integrations import credential_types, jobs
from kovan_engine.integrations.credential_types import for_sandbox
from kovan_engine.integrations.member import Member
from kovan_engine.integrations.memories import MemoryCalls
from kovan_engine.integrations.requests import Requests
from kovan_engine.integrations.results import checked, checked_items
from kovan_engine.integrations.templates import column_of, is_written_in
from kovan_engine.model.credentials import TOKEN_DATA, Credential
from kovan_engine.node import Call
from kovan_engine.node.expressions.credentials import evaluated
from kovan_engine.node.services import Chunk


class Seat(NamedTuple):
    """A node of the job, and how its expressions are evaluated."""

    member: Member
    call: Call
    indexes: range  # of the items that they are evaluated for
    variables: dict[str, Any]


class Calls:
    def __init__(self, call: Call, packages: set[str], seats: Mapping[str, Seat]) -> None:
        self._call = call
        self._services = call.services
        self._http = call.services.http.for_packages(packages)  # also for tokens: the package names their server
        self._seats = seats
        self._secrets: set[str] = set()
        self._credential_data: dict[str, list[Any]] = {}  # by node
        self.table: jobs.Answerers = {
            "http.request": Requests(self._http, self._note_quoted).send,
            "evaluate": self._evaluate,
            "graph": self._graph,
            "credential.oauth2": self._oauth2,
            "credential.oauth1": self._oauth1,
            "credential.session": self._session,
            "file.read": self._read_file,
            "file.write": self._write_file,
            "file.replace": self._replace_file,
            "workflow.run": self._run_workflow,
            "code.run": self._run_code,
            "stream.send": self._send_chunks,
            **MemoryCalls(call, lambda node: seats[node].member.node.type).table,
        }

    async def credentials_of(self, seat: Seat) -> dict[str, Any]:
        """Those that are attached to the node. One that is missing fails the node only if it is asked for."""
        attached: dict[str, Any] = {}
        for kind in seat.member.node.credentials:
            try:
                credential = seat.call.credential(kind)
                places = credential_types.places_of(kind, seat.member.package)
                self._secrets.update(credential_types.passwords_in(credential, places))
                self._credential_data.setdefault(seat.member.node.name, []).append(credential.data)
                renewed = self._disclosed(await self._services.credentials.current(credential))
                attached[kind] = {"data": self._disclosed(credential.data), "renewed": renewed, "places": places}
            except NodeError as error:
                attached[kind] = {"problem": error.message}
        return attached

    def redact(self, error: NodeError) -> NodeError:
        """Servers and libraries quote what they were sent."""
        if self._secrets:
            Redactor(self._secrets).error(error)
        return error

    def redact_failed_items(self, outputs: list[Any]) -> None:
        """A node that continues puts its errors into items, which go on to other nodes."""
        items = (item for items in outputs if isinstance(items, list) for item in items if isinstance(item, dict))
        holders = (holder for item in items for holder in (item, item.get("json")) if isinstance(holder, dict))
        if self._secrets and (failed := [holder for holder in holders if holder.get("error")]):
            redactor = Redactor(self._secrets)
            for holder in failed:
                holder["error"] = redactor.value(holder["error"])

    def hide_logged(self, logged: Any) -> None:
        """A model logs the options of its client, and n8n masks only those secrets that it knows to be there."""
        if secrets := [secret for secret in self._secrets if len(secret) >= SHORTEST_WITHIN_DATA]:
            self._call.hide_from_readers({secret for text in texts_in(logged) for secret in secrets if secret in text})

    def _disclosed(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = for_sandbox(fields)
        self._secrets.update(credential_types.secrets_in(fields))
        return fields

    def _note_quoted(self, response: Response) -> None:
        self._call.hide_from_readers(quoted_in(response, self._secrets))

    async def _evaluate(self, node: str, template: str, variables: dict[str, Any], index: int | None) -> Any:
        seat = self._seats[node]
        indexes = seat.indexes if index is None or len(seat.indexes) == 1 else range(at := seat.indexes[index], at + 1)
        is_authors = is_written_in(template, [seat.member.node.parameters, self._credential_data.get(node)])
        call = seat.call if is_authors else seat.call.without_secrets()
        return await column_of(template, call, indexes, seat.variables | variables)

    async def _graph(self) -> dict[str, Any]:
        workflow = self._call.workflow
        return {"nodes": workflow.nodes_without_secrets, "connections": workflow.description["connections"]}

    async def _evaluated(self, node: str, kind: str) -> Credential:
        seat = self._seats[node]
        return await evaluated(seat.call.credential(kind), seat.call, seat.indexes[0], for_package=True)

    async def _resolved(self, node: str, kind: str) -> Credential:
        package = self._seats[node].member.package
        return await credential_types.resolved(self._services, await self._evaluated(node, kind), package)

    async def _oauth2(self, node: str, kind: str, refused: str | None, secret_in_body: bool) -> dict[str, Any]:
        services, credential = self._services, await self._resolved(node, kind)
        token = await oauth2.token_data(
            self._http, services.credentials, credential, refused, secret_in_body=secret_in_body
        )
        return self._disclosed({TOKEN_DATA: token})

    async def _oauth1(self, node: str, kind: str, method: str, url: str, fields: dict[str, Any]) -> str:
        from kovan_engine.http import oauth1

        return oauth1.authorization(await self._resolved(node, kind), method, url, fields)

    async def _session(self, node: str, kind: str, refused: str | None) -> dict[str, Any]:
        credential, package = await self._evaluated(node, kind), self._seats[node].member.package
        return self._disclosed(await credential_types.session(self._services, credential, refused, package))

    async def _send_chunks(self, chunks: Any) -> None:
        if self._services.stream:
            await self._services.stream(self._call.node.name, checked(chunks, list[Chunk]))

    async def _read_file(self, file_id: str) -> str:
        return b64encode(await self._services.files.read({"id": file_id})).decode()

    async def _write_file(self, content: str, path: str | None, mime_type: str | None) -> dict[str, Any]:
        return await self._services.files.write(b64decode(content), path, mime_type)

    async def _replace_file(self, descriptor: dict[str, Any], content: str) -> dict[str, Any]:
        return await self._services.files.replace(descriptor, b64decode(content))

    async def _run_workflow(self, reference: str | dict[str, Any], items: Any) -> dict[str, Any]:
        call = self._call
        if not any(seat.member.starts_children for seat in self._seats.values()):
            raise NodeError("Of a package's nodes, only n8n's own for sub-workflows may start one.")
        is_stored = isinstance(reference, str)
        workflow = await find_stored(call, str(reference)) if is_stored else parse_inline(call, reference)
        child = await call.start_child(workflow, start_of(workflow).name, checked_items(items), wait=True, index=0)
        assert child
        if child.status in ("new", "running", "waiting"):
            raise NodeError("The sub-workflow waits, and a tool cannot wait for it", "Take its Wait node out.")
        return {"executionId": child.id, "outputs": outputs_of(child, all_runs=False)}

    async def _run_code(self, node: str, language: Language, settings: dict[str, Any]) -> Any:
        seat = self._seats[node]
        if not seat.member.runs_code or language not in ("javascript", "python"):
            raise NodeError("Of a package's nodes, only n8n's own for code may run some.")
        settings.pop("items", None)
        return await seat.call.run_code(language, settings, seat.call.items)
