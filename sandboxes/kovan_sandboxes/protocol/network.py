"""How a sandbox of any language gets a connection.

A sandbox never holds a network socket. It is given one end of a local socket pair, its *stream*, and the runner moves
bytes between the other end and the host. So there is nothing that it could aim elsewhere. It asks with `frames.Call`:

| Call          | Arguments      | Answer                                                                              |
|---------------|----------------|-------------------------------------------------------------------------------------|
| `CONNECT`     | `[host, port]` | At once: `null`, and the stream. The runner then starts to connect                  |
| `STATUS`      | `[number]`     | Once the attempt is over: the peer's address. `number` is that of the `CONNECT`     |
| `LOOK_UP`     | `[host]`       | The addresses of a listed name. `CONNECT` still wants the name                      |
| `RECORDS`     | `[kind, name]` | The `SRV` or `TXT` records of a listed name, in Node's form                         |
| `AUTHORITIES` | `[]`           | The certificates that TLS should trust, as one PEM text                             |

A call that fails is answered with a `Problem`. Like a TCP socket, a stream becomes writable when the attempt is over.
Unlike one, it has a single way to end. So after reading its end, ask for `STATUS` again: it fails if the connection
was reset, and what was read may then be incomplete.

The stream's descriptor comes on the channel, no later than the answer. Node's companion passes it on.
"""

import msgspec

PREFIX = "network."
CONNECT, STATUS, LOOK_UP, AUTHORITIES = "network.connect", "network.status", "network.lookUp", "network.authorities"
RECORDS = "network.records"

REFUSED = "EACCES"  # by the operator's settings
NOT_FOUND = "ENOTFOUND"  # the name has no address


class Problem(msgspec.Struct):
    code: str  # `NOT_FOUND`, or the name of an errno
    message: str
