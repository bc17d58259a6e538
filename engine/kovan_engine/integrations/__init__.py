"""Runs the nodes of npm packages, such as n8n's own, in a confined Node process. `docs/integrations.md` is the manual.

The engine keeps what needs trust: order, expressions, requests, tokens, files and the record. A package's process gets
one *job* at a time for each node run, and asks for the rest through calls. `js/` is the code at that end.

    sub_nodes         the memory and tools that are attached to one of kovan's own nodes
    package_node      the node type, and an agent's loop over its tool calls
    package_trigger   the node type of triggers, which a server has poll, listen and answer
    waiting           nodes that wait for an answer, and their signed links
    webhook_calls     an HTTP request for a node's `webhook()`
    hooks             the webhooks that a type declares
    cluster           one job: a node with its sub-nodes, and what the job leaves in the record
    calls             what a running node may ask
    member            a node with its type's defaults, inputs and outputs
    own_tools         the tools that kovan's own nodes run, such as Data Table
    lookup            which installed type a node names, if any
    static_data       merging a node's changes with those of others
    results           what a job gives back
    templates         a node's expressions, evaluated for its items
    signing           a credential of a package's type on the engine's own requests, and its test
    credential_types  what only a credential's type knows: its defaults, and how it signs
    memories          Simple Memory and the Simple Vector Store, which the engine keeps
    requests          `helpers.httpRequest` and `helpers.request`
    jobs              sending a job, and answering its calls
"""
