"""Where kovan keeps what it stores, and the packages that it has installed."""

import os
from pathlib import Path

from kovan.settings.variables import Variables


def home_of(variables: Variables) -> Path:
    usual = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "kovan")
    return variables.read("KOVAN_HOME", usual, Path).expanduser().absolute()


def integrations_of(variables: Variables) -> Path:
    return variables.read("KOVAN_INTEGRATIONS", home_of(variables) / "integrations", Path).expanduser().absolute()
