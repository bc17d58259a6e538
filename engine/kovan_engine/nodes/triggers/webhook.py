"""The Webhook node. Its HTTP side is in `kovan_engine.hosting.web`."""

from kovan_engine.node import Node, NodeType
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.nodes.triggers.respond import RespondToWebhook
from kovan_engine.workflow import Workflow

WAIT_TYPE = "n8n-nodes-base.wait"
# These are read once, when the workflow goes live, and the others for each call.
_LISTENING = ("path", "httpMethod", "multipleMethods", "authentication", "responseMode")
_LISTENING_OPTIONS = ("allowedOrigins", "binaryData", "binaryPropertyName", "ignoreBots", "ipWhitelist", "rawBody")
_ANSWERING = ("responseCode", "responseData", "responseBinaryPropertyName")
_ANSWERING_OPTIONS = (
    *("noResponseBody", "responseCode", "responseContentType", "responseData", "responseHeaders"),
    "responsePropertyName",
)


class Webhook(NodeType):
    versions = (1, 1.1, 2, 2.1)
    known = (
        *_LISTENING,
        *_ANSWERING,
        *(f"options.{name}" for name in (*_LISTENING_OPTIONS, *_ANSWERING_OPTIONS, "onlyRunIf")),
    )
    is_trigger = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.choice("authentication", "none", "basicAuth", "headerAuth", "jwtAuth")
        self.choice("responseMode", "onReceived", "lastNode", "responseNode", "streaming")
        if self.parameters.get("multipleMethods"):
            self.parameters.setdefault("httpMethod", ["GET", "POST"])
        if isinstance(methods := self.parameters.get("httpMethod"), list):
            self.outputs = len(methods)
        options = self.parameters.get("options", {})
        self.listening, self.answering = (
            compile_parameters(
                {name: self.parameters[name] for name in names if name in self.parameters}
                | {"options": {name: options[name] for name in option_names if name in options}}
            )
            for names, option_names in ((_LISTENING, _LISTENING_OPTIONS), (_ANSWERING, _ANSWERING_OPTIONS))
        )
        condition = str(options.get("onlyRunIf", ""))
        self.condition = compile_parameters({"holds": condition}) if condition.startswith("=") else None

    def misconfiguration(self, workflow: Workflow) -> str | None:
        """n8n's complaint if the response mode and the Respond to Webhook nodes do not go together."""
        if self.version < 2:
            return None
        mode, below = self.parameters.get("responseMode"), workflow.graph.descendants(self.node.name)
        responders = {name for name in below if isinstance(workflow.types[name], RespondToWebhook)}
        if mode in ("responseNode", "streaming"):
            return (
                "No Respond to Webhook node found in the workflow" if mode != "streaming" and not responders else None
            )
        for wait in webhook_waits(workflow):
            if wait.name in below and wait.parameters.get("responseMode") == "responseNode":
                responders -= workflow.graph.descendants(wait.name)
        return "Unused Respond to Webhook node found in the workflow" if responders else None


def webhook_waits(workflow: Workflow) -> list[Node]:
    """The Wait nodes that a call of the resume URL ends."""
    waits = (node for node in workflow.nodes.values() if node.type == WAIT_TYPE and not node.disabled)
    return [node for node in waits if node.parameters.get("resume") == "webhook"]
