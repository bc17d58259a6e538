"""The Webhook node. Its HTTP side is in `kovan_engine.hosting.web`."""

from kovan_engine.node import Node, NodeType, Parameter, Parameters, choice, options
from kovan_engine.nodes.triggers.respond import RespondToWebhook
from kovan_engine.workflow import Workflow

WAIT_TYPE = "n8n-nodes-base.wait"
# Read once, when the workflow goes live.
_LISTENING = (
    Parameter("path"),
    Parameter("multipleMethods"),
    Parameter("httpMethod", ["GET", "POST"], when={"multipleMethods": True}),
    Parameter("httpMethod"),
    choice("authentication", "none", "basicAuth", "headerAuth", "jwtAuth"),
    choice("responseMode", "onReceived", "lastNode", "responseNode", "streaming"),
    *options("allowedOrigins", "binaryData", "binaryPropertyName", "ignoreBots", "ipWhitelist", "rawBody"),
)
# Read for each call, with its item as the input.
_ANSWERING = (
    *map(Parameter, ("responseCode", "responseData", "responseBinaryPropertyName")),
    *options("noResponseBody", "responseCode", "responseContentType", "responseData", "responseHeaders"),
    *options("responsePropertyName"),
)


class Webhook(NodeType):
    versions = (1, 1.1, 2, 2.1)
    known = (*_LISTENING, *_ANSWERING, "options.onlyRunIf")
    is_trigger = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        if isinstance(methods := self.parameters.get("httpMethod"), list):
            self.outputs = len(methods)
        self.listening, self.answering = self._compile_only(_LISTENING), self._compile_only(_ANSWERING)
        condition = str(self.parameters["options"].get("onlyRunIf", ""))
        self.condition = self.compile({"holds": condition}) if condition.startswith("=") else None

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

    def _compile_only(self, declarations: tuple[Parameter, ...]) -> Parameters:
        names = {each.name for each in declarations}
        own = {name: value for name, value in self.parameters["options"].items() if f"options.{name}" in names}
        return self.compile(
            {name: value for name, value in self.parameters.items() if name in names} | {"options": own}
        )


def webhook_waits(workflow: Workflow) -> list[Node]:
    """The Wait nodes that a call of the resume URL ends."""
    waits = (node for node in workflow.nodes.values() if node.type == WAIT_TYPE and not node.disabled)
    return [node for node in waits if node.parameters.get("resume") == "webhook"]
