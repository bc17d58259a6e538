"""The calls of a *resident*: the long-lived Node sandbox in which one tenant's integration packages run many *jobs*.

To the broker and the runner a resident is one endless task. `kovan_broker/residents.py` is the requester of that task,
and `guest/js/real-node/resident.js` is its code. A call that belongs to a job is named `<job's number>:<name>`, so
that neither has to read its arguments.

| Call          | Arguments      | Meaning                                                                            |
|---------------|----------------|------------------------------------------------------------------------------------|
| `NEXT`        | `[]`           | Answered once there is news: `[number, job, items]` starts a job, `[number]` aborts |
| `RETIRE`      | `[]`           | Give this process no more jobs, and end it after its last                          |
| `WILL_SEND`   | `[]`           | A socket is about to be used, perhaps for any of the jobs, so none may be repeated |
| `n:` + effect | `[]`           | `EFFECT_CALL`, before the job first uses a socket. It stands for `WILL_SEND` too    |
| `n:DONE`      | `[{"result"}]` | The job's result                                                                   |
| `n:FAILED`    | `[error]`      | The job's failure                                                                  |
| `n:` + others | any list       | For the job's host                                                                 |
"""

from kovan_common.protocol import LOG_CALL

JOB_MODE = "integration"  # the `nodeMode` of a request that is a job. Its `code` names the packages
NEXT, RETIRE, WILL_SEND = "resident.next", "resident.retire", "resident.willSend"
DONE, FAILED = "resident.done", "resident.failed"
# A job that has made no other calls, and used no socket, can run again. `kovan_engine/integrations/` answers them.
CALLS_WITHOUT_EFFECT = frozenset(
    {LOG_CALL, "evaluate", "graph", "staticData", "signedLink", "file.read", "memory.latest", "memory.page"}
)
