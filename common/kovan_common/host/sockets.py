"""What the kernel knows about a socket."""

import fcntl
import socket
import struct
import termios


def queued_bytes(sender: socket.socket) -> int:
    """What it has sent and the other side has not taken. For a local socket, that includes the kernel's overhead."""
    try:
        count: int = struct.unpack("i", fcntl.ioctl(sender, termios.TIOCOUTQ, bytes(4)))[0]
    except OSError:  # this kernel does not say
        return 0
    return count
