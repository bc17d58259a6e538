"""Where triggers and Wait nodes listen, and how they want their callers answered. No I/O."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.integrations.hooks import Hook
from kovan_engine.model.values.text import to_text
from kovan_engine.node import Node
from kovan_engine.nodes.triggers.answering import Answering
from kovan_engine.nodes.triggers.http_trigger import Address, Area, HttpTrigger
from kovan_engine.nodes.triggers.webhook import Webhook

METHODS = ("DELETE", "GET", "HEAD", "PATCH", "POST", "PUT")


class PathTaken(Exception):
    """A workflow cannot go live, because something that it needs for itself is another's."""


@dataclass(slots=True)
class Endpoint:
    deployed: Deployed
    node: Node
    path: str
    url: str
    methods: list[str]
    authentication: str
    mode: str
    options: Mapping[str, Any]
    answering: Answering | None  # None until the first call, and for good if it depends on expressions
    webhook: Webhook | None = None
    misconfiguration: str | None = None
    area: Area = "webhook"
    trigger: HttpTrigger | None = None  # which answers for itself, so that `mode` and `answering` mean nothing
    starts: bool = True
    mcp_messages: str | None = None
    hook: Hook | None = None  # of a package's trigger
    urls: dict[str, str] = field(default_factory=dict)  # of all that trigger's webhooks, by name

    @classmethod
    def of_webhook(cls, deployed: Deployed, webhook: Webhook, listening: Mapping[str, Any], webhook_url: str) -> Self:
        node = webhook.node
        path = _whole_path(deployed, node, to_text(listening.get("path", "")))
        mode = listening.get("responseMode", "onReceived")
        return cls(
            *(deployed, node, path, webhook_url + path, _methods(listening)),
            *(listening.get("authentication", "none"), mode, listening["options"], None),
            *(webhook, webhook.misconfiguration(deployed.workflow)),
        )

    @classmethod
    def of_trigger(cls, deployed: Deployed, trigger: HttpTrigger, address: Address, area_url: str) -> Self:
        path = _whole_path(deployed, trigger.node, address.path)
        return cls(
            *(deployed, trigger.node, path, area_url + path, list(address.methods)),
            *(address.authentication, "", address.options, None),
            area=address.area,
            trigger=trigger,
            starts=address.starts,
            mcp_messages=address.mcp_messages,
        )

    @classmethod
    def of_hooks(cls, deployed: Deployed, node: Node, hooks: list[Hook], area_urls: Mapping[Area, str]) -> list[Self]:
        endpoints, urls = [], dict[str, str]()
        for hook in hooks:
            address = Address("form" if hook.is_form else "webhook", hook.path, _methods({"httpMethod": hook.methods}))
            endpoints.append(
                own := cls.of_trigger(deployed, HttpTrigger(node), address, area_url := area_urls[address.area])
            )
            own.url = area_url + quote(own.path, safe="/:!*'()")  # the node's name may be a part of it
            own.hook, own.urls = hook, urls
            urls.setdefault(hook.name, own.url)
        return endpoints

    @classmethod
    def of_form_page(cls, deployed: Deployed, name: str) -> Self:
        """Of a node at which an execution waits for a form. It serves only to check callers, and has no route."""
        built = deployed.workflow.types[name]
        return cls(
            deployed, built.node, "", "", [], built.parameters.get("incomingAuthentication", "none"), "", {}, None
        )

    @classmethod
    def of_wait(cls, deployed: Deployed, node: Node, parameters: Mapping[str, Any], webhook_url: str) -> Self:
        """Its path is what follows the execution's id. Its URL leads nowhere, but is what n8n puts in the item."""
        options, mode = parameters.get("options", {}), parameters.get("responseMode", "onReceived")
        path = to_text(options.get("webhookSuffix", "")).strip("/")
        return cls(
            *(deployed, node, path, webhook_url + path, _methods(parameters)),
            *(parameters.get("incomingAuthentication", "none"), mode, options),
            Answering.of(node.name, mode, parameters),
        )


def _whole_path(deployed: Deployed, node: Node, path: str) -> str:
    path, tenant = path.strip().strip("/"), deployed.stored.tenant
    if node.webhook_id and (not path or ":" in (part[:1] for part in path.split("/"))):
        path = f"{node.webhook_id}/{path}".rstrip("/")
    if not path:
        raise PathTaken(f"Node {node.name!r} has no path. Give it one.")
    return path if tenant == DEFAULT_TENANT else f"{tenant}/{path}"


def _methods(parameters: Mapping[str, Any]) -> list[str]:
    given = parameters.get("httpMethod", "GET")
    methods = [to_text(method).upper() for method in (given if isinstance(given, list) else [given])]
    if unknown := set(methods).difference(METHODS):
        raise NodeError(f"A webhook cannot listen for {', '.join(unknown)}. Use one of: {', '.join(METHODS)}.")
    return methods


_Shape = tuple[Area, tuple[str | None, ...]]  # with the path's segments, and None for each parameter


class Routes:
    def __init__(self, tenants: Collection[str]) -> None:
        self._tenants = tenants
        self._table: dict[_Shape, dict[str, Endpoint]] = {}  # and then by method
        self._patterns: dict[tuple[Area, str | None, int], set[_Shape]] = {}  # by first segment and length

    def add(self, endpoints: Sequence[Endpoint]) -> None:
        """Add all of a workflow's endpoints, or none."""
        claimed: dict[tuple[_Shape, str], Endpoint] = {}
        for endpoint in endpoints:
            parts = tuple(None if part.startswith(":") else part for part in endpoint.path.split("/"))
            shape = endpoint.area, parts
            if endpoint.deployed.stored.tenant == DEFAULT_TENANT and parts[0] in self._tenants:
                raise PathTaken(f"The path {endpoint.path!r} belongs to the tenant {parts[0]!r}. Choose another.")
            for method in endpoint.methods:
                if other := claimed.get((shape, method)) or self._table.get(shape, {}).get(method):
                    owner = f"node {other.node.name!r} of workflow {other.deployed.stored.workflow_id!r}"
                    raise PathTaken(f"{method} {endpoint.url} is taken by {owner}. Choose another path.")
                claimed[shape, method] = endpoint
        for (shape, method), endpoint in claimed.items():
            self._table.setdefault(shape, {})[method] = endpoint
            if None in (parts := shape[1]):
                self._patterns.setdefault((endpoint.area, parts[0], len(parts)), set()).add(shape)

    def find(self, area: Area, segments: tuple[str, ...]) -> dict[str, Endpoint]:
        """The endpoint for each method. The one with the most fixed segments wins."""
        exact = self._table.get((area, segments), {})
        if not self._patterns or not segments:
            return exact
        shapes = self._patterns.get((area, segments[0], len(segments)), set())
        if segments[0] not in self._tenants:
            shapes = shapes | self._patterns.get((area, None, len(segments)), set())
        found: dict[str, Endpoint] = {}
        for shape in sorted(shapes, key=lambda shape: (-shape[1].count(None), str(shape))):
            if all(part in (None, given) for part, given in zip(shape[1], segments, strict=True)):
                found |= self._table[shape]
        return found | exact
