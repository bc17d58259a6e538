"""What `make peer` put in PEER_DIR. It imports no aiohttp, since `offline` must set variables before that loads."""

import os
from pathlib import Path

PLACES = {"KOVAN_INTEGRATIONS": "n8n", "KOVAN_NODE": "node24/bin/node"}


def peer_settings():
    """The variables with which kovan uses that n8n's packages and Node."""
    return {name: os.path.abspath(Path(os.environ["PEER_DIR"], place)) for name, place in PLACES.items()}
