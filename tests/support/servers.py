"""A real PostgreSQL and a real Redis on free loopback ports. They are installed if they are missing."""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import asyncpg
import redis

from tests.support.programs import environment_of, program, run

_reserved = deque()
_MOST_RESERVED = 50


def free_port():
    """A port that refuses connections until a server takes it, and that nothing else gets by chance meanwhile.

    A socket stays bound to it without listening. Linux then gives the port to no process that asks for any free one,
    and still to a server that names it with SO_REUSEADDR, also when that server starts again.
    """
    _reserved.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    if len(_reserved) > _MOST_RESERVED:
        _reserved.popleft().close()
    return holder.getsockname()[1]


class Server:
    name = package = None

    def __init__(self):
        self.program, self.port, self.password = program(self.name, self.package), free_port(), secrets.token_hex(8)
        self.folder = Path(tempfile.mkdtemp(prefix=f"kovan-{self.name}-"))
        self.process = None
        self.options = {"cwd": self.folder, "env": environment_of(self.name)}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + 60
        while not self.answers():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.03)

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop(self):
        self.process.kill()
        self.process.wait()


class Postgres(Server):
    """Databases are named by whoever makes them. `settings` go to the server, whose defaults stay otherwise."""

    name, package = "postgres", "postgresql"

    def __init__(self, **settings):
        super().__init__()
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "port": self.port} | settings
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.own(self.folder)
        secret = self.write("password", self.password)
        arguments = ("--username=kovan", f"--pwfile={secret}", "--auth=scram-sha-256", "--no-locale", "--no-sync")
        run(self.program.with_name("initdb"), *arguments, "--encoding=UTF8", "data", **self.options)

    def own(self, path):
        os.chown(path, self.options.get("user", -1), self.options.get("group", -1))

    def write(self, name, text):
        (path := self.folder / name).touch(0o600)
        path.write_text(text)
        self.own(path)
        return path

    def command(self):
        return [self.program, "-D", "data", *(f"--{name}={value}" for name, value in self.settings.items())]

    def answers(self):
        with suppress(FileNotFoundError):
            lines = (self.folder / "data/postmaster.pid").read_text().split()
            return lines[:1] == [str(self.process.pid)] and lines[-1] == "ready"

    def stop(self):
        """As a crash does: there is no checkpoint, and the next start replays the log."""

        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def variables(self, database):
        named = {"HOST": "127.0.0.1", "PORT": str(self.port), "USER": "kovan", "PASSWORD": self.password}
        return {"DB_TYPE": "postgresdb"} | {
            f"DB_POSTGRESDB_{k}": v for k, v in (named | {"DATABASE": database}).items()
        }

    def sql(self, *statements, database="postgres"):
        """The rows of the last, if that is a SELECT. It blocks, so that fixtures and tests alike can call it."""

        async def send():
            address = {"host": "127.0.0.1", "port": self.port, "user": "kovan", "password": self.password}
            connection = await asyncpg.connect(**address, database=database, ssl=False)
            try:
                for each in statements:
                    found = await (connection.fetch if each.startswith("SELECT") else connection.execute)(each)
                return found
            finally:
                await connection.close()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, send()).result()


class Redis(Server):
    """It saves nothing, so it comes back empty."""

    name = package = "redis-server"

    def __init__(self, **settings):
        super().__init__()
        self.settings = {"bind": "127.0.0.1", "port": self.port, "save": "", "requirepass": self.password} | settings

    def command(self):
        return [self.program, *(word for name, value in self.settings.items() for word in (f"--{name}", str(value)))]

    def client(self):
        return redis.Redis("127.0.0.1", self.port, password=self.password, retry=None, decode_responses=True)

    def variables(self, prefix):
        named = {"HOST": "127.0.0.1", "PORT": str(self.port), "PASSWORD": self.password}
        return {"EXECUTIONS_MODE": "queue", "QUEUE_BULL_PREFIX": prefix} | {
            f"QUEUE_BULL_REDIS_{name}": value for name, value in named.items()
        }
