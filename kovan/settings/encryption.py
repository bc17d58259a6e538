"""Where the key of the stored credentials comes from."""

from pathlib import Path

from kovan.errors import UsageError
from kovan.settings.service import in_queue_mode
from kovan.settings.variables import Variables
from kovan_common.auth import weakness
from kovan_engine.hosting.storage.encryption import KEY_VARIABLE, KeySource

KEY_FILE = "encryption-key"
N8N_KEY_VARIABLE = "N8N_ENCRYPTION_KEY"


def key_source(variables: Variables, home: Path) -> KeySource:
    given = variables.text(KEY_VARIABLE, None, secret=True)
    if given and (why := weakness(given)):
        raise UsageError(f"{KEY_VARIABLE} {why}")
    # In queue mode all of n8n's processes have its key already. Elsewhere it may be set for one import alone.
    if not given and in_queue_mode(variables):
        given = variables.text(N8N_KEY_VARIABLE, None, secret=True)
    return KeySource(home / KEY_FILE, given, may_make=not in_queue_mode(variables))
