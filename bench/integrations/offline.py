"""An engine with n8n's packages whose every request reaches the mock.

The packages are those in KOVAN_INTEGRATIONS, or else the ones that `make peer` put in PEER_DIR.
"""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

from bench.integrations.mock import Mock

COMMUNITY = ("@blotato/n8n-nodes-blotato", "@mendable/n8n-nodes-firecrawl", "@searchapi/n8n-nodes-searchapi")
_IN_PEER_DIR = {"KOVAN_INTEGRATIONS": "n8n", "KOVAN_NODE": "node24/bin/node"}


@contextlib.contextmanager
def beside_mock():
    """Enter it before any thread starts, and before aiohttp is imported, which reads the trusted authorities."""
    for name, place in _IN_PEER_DIR.items():
        if name not in os.environ:
            os.environ[name] = os.path.abspath(Path(os.environ["PEER_DIR"], place))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        mock = Mock(folder)
        os.environ.clear()
        os.environ.update(mock.environment, TZ="UTC", GENERIC_TIMEZONE="UTC", KOVAN_HOME=folder)
        time.tzset()
        yield mock


def give_credentials(engine, credentials):
    from kovan_engine.model.credentials import VARIABLE, Credentials

    engine.services.credentials = Credentials(None, {VARIABLE: json.dumps(credentials)})
