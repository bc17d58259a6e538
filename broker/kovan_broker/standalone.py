"""The broker as a service of its own, for applications."""

import socket
import ssl

from kovan_broker.api import Api
from kovan_broker.broker import Broker
from kovan_broker.config import BrokerConfig
from kovan_broker.metrics import Metrics
from kovan_broker.server import BrokerServer


class StandaloneBroker:
    def __init__(self, config: BrokerConfig) -> None:
        metrics = Metrics()
        self.broker = Broker(config.shares(), config.timeouts, metrics.observe)
        self._server = BrokerServer(self.broker, config)
        self._api = Api(self.broker, config, metrics)
        self._api.add_routes(self._server.app)

    async def start(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        await self._server.start(listener, tls)

    def configure(self, config: BrokerConfig) -> None:
        """Take new tenants, shares and tokens. No task fails for it."""
        self.broker.set_shares(config.shares())
        self._server.configure(config)
        self._api.configure(config)

    async def close(self, grace_s: float = 0) -> None:
        await self.broker.close(grace_s)
        await self._server.close()
