"""The HTTP Request node. Each item's request starts without waiting for the one before, as in n8n."""

import asyncio
from collections import deque
from typing import Any

import anyio

from kovan_engine import node as kit
from kovan_engine.http.authentication import GENERIC_TYPES, SignedSender, Signer, generic_signer, with_certificate
from kovan_engine.http.messages import Allowance, Request, RequestFailed, Response, status_with_body
from kovan_engine.http.redaction import Redactor, quoted_in
from kovan_engine.model import clock
from kovan_engine.node import Call, Item, Items, Node, NodeError, NodeType, Outputs, Parameter, Unsupported, Values
from kovan_engine.node.expressions.credentials import evaluated
from kovan_engine.nodes.http import current_versions, old_versions
from kovan_engine.nodes.http.pagination import Pagination
from kovan_engine.nodes.http.plan import Plan, Read
from kovan_engine.nodes.http.results import items_of

_MAX_AT_ONCE = 100


class HttpRequest(NodeType):
    versions = (1, 2, 3, 4, 4.1, 4.2, 4.3, 4.4, 4.5)
    known = (
        Parameter("url", "", required=True),
        kit.choice("authentication", "none", *GENERIC_TYPES, before=2),
        kit.choice("authentication", "none", "genericCredentialType", "predefinedCredentialType"),
        kit.choice("genericAuthType", "", *GENERIC_TYPES.values(), when={"authentication": "genericCredentialType"}),
        Parameter("nodeCredentialType", "", when={"authentication": "predefinedCredentialType"}),
        *kit.only(*old_versions.PARAMETERS, before=3),
        *kit.only(*current_versions.PARAMETERS, since=3),
    )
    has_effects = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        given, authentication = dict(self.parameters["options"]), self.parameters["authentication"]
        if given.get("sendCredentialsOnCrossOriginRedirect"):
            raise Unsupported("kovan never sends credentials on a cross-origin redirect. Use the final URL.")
        paging = given.pop("pagination", {}).get("pagination")  # its expressions are evaluated page by page
        self._pagination = None if paging is None or paging.get("paginationMode") == "off" else Pagination(paging)
        self._credential_type = self.parameters.get("genericAuthType") or GENERIC_TYPES.get(authentication)
        if authentication == "predefinedCredentialType":
            self._credential_type = _installed_type(self.parameters["nodeCredentialType"])
        self._needs_package = self._credential_type not in (None, *GENERIC_TYPES.values())
        self._plan_of = (current_versions if self.version >= 3 else old_versions).plan_of
        self.uses_sandbox = self._needs_package or bool(self._pagination and self._pagination.uses_sandbox)
        self.compiled = self.compile(self.parameters | {"options": given})

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        allowance, waiting, in_order = call.services.http.allowance(), deque(range(call.count)), asyncio.Lock()
        outcomes: list[Items | NodeError] = [[] for _ in waiting]

        async def fetch_waiting() -> None:
            while waiting:
                plan = None
                try:
                    async with in_order:  # so the pause before a batch holds back all later items
                        if not waiting:
                            return
                        index = waiting.popleft()
                        plan = await self._plan_of(_reader(values, index), self.version, call, index)
                        if pause_s := plan.pause_before_s(index):
                            await clock.sleep(pause_s)
                    outcomes[index] = await self._fetch(plan, allowance, call, index)
                except NodeError as error:
                    outcomes[index] = error
                    if plan is None and not call.continue_on_fail:
                        waiting.clear()

        if call.count == 1:
            await fetch_waiting()
        else:
            async with anyio.create_task_group() as fetchers:
                for _ in range(min(call.count, _MAX_AT_ONCE)):
                    fetchers.start_soon(fetch_waiting)
        return [[item for index, outcome in enumerate(outcomes) for item in self._settled(outcome, call, index)]]

    async def _fetch(self, plan: Plan, allowance: Allowance, call: Call, index: int) -> Items:
        client, signer = call.services.http, await self._signer(plan, call, index)
        sender = SignedSender(client, signer) if signer else None
        secrets = sender.secrets if sender else set()

        async def send(request: Request) -> Response:
            if not sender:
                return await client.send(request, allowance)
            response = await sender.send(request, allowance)
            # Failed responses are redacted. A redirect under Never Error is not: the workflow needs its Location.
            if response.succeeded or (plan.never_error and response.status < 400):
                call.hide_from_readers(quoted_in(response, secrets))
                return response
            return Redactor(secrets).response(response)

        async def keep(response: Response) -> Items:
            items = await items_of(response, plan, call, index)
            if any(item.get("binary", {}).get(plan.field, {}).get("id") for item in items[:1]):
                allowance.give_back(len(response.content))  # a file with an id is in the store, not in memory
            return items

        if self._pagination:
            try:
                pages = self._pagination.pages(plan, send, call, index)
                return [item async for page in pages for item in await keep(page)]
            except NodeError as error:  # it may quote a successful page, such as its link to the next one
                Redactor(secrets).error(error)
                raise
        response = await send(plan.request)
        if not response.succeeded and not plan.never_error:
            parsed = plan.format in ("json", "text")
            raise status_with_body(response, response.json_or_text() if parsed else response.text())
        return await keep(response)

    async def _signer(self, plan: Plan, call: Call, index: int) -> Signer | None:
        services, url = call.services, plan.request.url
        signer: Signer | None = None
        if self._credential_type:
            credential = await evaluated(
                call.credential(self._credential_type), call, index, for_package=self._needs_package
            )
            if self._needs_package:
                from kovan_engine.integrations.signing import PackageSigner

                signer = PackageSigner(services, credential, url)
            else:
                signer = generic_signer(services.http, services.credentials, credential, url)
        if self.parameters.get("provideSslCertificates"):
            signer = with_certificate(signer, call.credential("httpSslAuth"), url)
        return signer

    def _settled(self, outcome: Items | NodeError, call: Call, index: int) -> Items:
        if not isinstance(outcome, NodeError):
            return outcome
        item: Item = kit.error_item(call.tolerate(outcome, index), index)
        if isinstance(outcome, RequestFailed):
            item["json"] = {"error": outcome.as_json()} | (
                {"details": _details(outcome, index)} if self.version >= 4.5 else {}
            )
        return [item]


def _installed_type(kind: str) -> str:
    if not kind:
        raise Unsupported("it names no credential type. Choose one, or set Authentication to None.")
    if kind not in GENERIC_TYPES.values():
        from kovan_engine.integrations.credential_types import places_of

        try:
            places_of(kind)
        except NodeError as error:
            raise Unsupported(error.message) from None
    return kind


def _reader(values: Values, index: int) -> Read:
    return lambda path, default: values.get(path, index, default)


def _details(failure: RequestFailed, index: int) -> dict[str, Any]:
    body = failure.response.json_or_text() if failure.response else None
    texts = {"message": failure.message, "description": failure.description}
    return {**texts, "httpCode": failure.details["httpCode"], "body": body, "context": {"itemIndex": index}}
