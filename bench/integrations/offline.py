"""An engine with n8n's packages whose every request reaches the mock.

The packages are those in KOVAN_INTEGRATIONS, or else the ones that `make peer` put in PEER_DIR.
"""

import contextlib
import json
import os
import tempfile
import time

from bench.integrations.mock import Mock
from bench.peer.installed import PLACES, peer_settings

COMMUNITY = ("@blotato/n8n-nodes-blotato", "@mendable/n8n-nodes-firecrawl", "@searchapi/n8n-nodes-searchapi")


@contextlib.contextmanager
def beside_mock():
    """Enter it before any thread starts, and before aiohttp is imported, which reads the trusted authorities."""
    for name in PLACES.keys() - os.environ.keys():
        os.environ[name] = peer_settings()[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mock = Mock(folder)
        os.environ.clear()
        os.environ.update(mock.environment, TZ="UTC", GENERIC_TIMEZONE="UTC", KOVAN_HOME=folder)
        time.tzset()
        yield mock


def give_credentials(engine, credentials):
    from kovan_engine.model.credentials import VARIABLE, Credentials

    engine.services.credentials = Credentials(None, {VARIABLE: json.dumps(credentials)})
