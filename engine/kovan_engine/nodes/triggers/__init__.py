"""Nodes that start an execution of `kovan serve`, or answer its caller."""

NODES = {
    "n8n-nodes-base.webhook": "kovan_engine.nodes.triggers.webhook:Webhook",
    "n8n-nodes-base.respondToWebhook": "kovan_engine.nodes.triggers.respond:RespondToWebhook",
    "n8n-nodes-base.scheduleTrigger": "kovan_engine.nodes.triggers.timed:ScheduleTrigger",
    "n8n-nodes-base.cron": "kovan_engine.nodes.triggers.timed:Cron",
    "n8n-nodes-base.interval": "kovan_engine.nodes.triggers.timed:Interval",
    "n8n-nodes-base.errorTrigger": "kovan_engine.nodes.triggers.error:ErrorTrigger",
}
