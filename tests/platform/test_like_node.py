import json

import pytest

from kovan_sandboxes.protocol.frames import Policy
from tests.platform import recording
from tests.support.guest import shared_worker

# Node 24 has ICU 78, and PyICU's wheels have 77.
OTHER_LOCALE_DATA = {
    "intl-dates": {"pt-PT", "fa-IR", "th-TH", "vi-VN", "zh-TW"},
    "intl-numbers": {"fr-CA:CAD", "it-CH:CHF", "it-IT:EUR"},
    "luxon": {"words in en-GB", "tokens in ru", "tokens in th", "words in th"},
}
OTHER_MESSAGES = {
    "abc().write(5)",
    "new TextDecoder().decode('text')",
    "crypto.timingSafeEqual('a', 'a')",
    '{"dateStyle":"short","year":"numeric"}',
    'order in de-DE {"sensitivity":"loud"}',
}


def comparable(outcomes, probe):
    return {
        label: {**outcome, "message": None} if label in OTHER_MESSAGES else outcome
        for label, outcome in outcomes.items()
        if label not in OTHER_LOCALE_DATA.get(probe, ())
    }


@pytest.mark.parametrize("probe", recording.PROBES)
def test_gives_what_node_gave(probe, worker_with_libraries):
    policy = Policy(process_timezone=recording.zone_of(probe), node_packages=("*",))
    # Without the folder, luxon and moment are the built-in ones.
    worker = worker_with_libraries if probe == "libraries" else shared_worker()
    outcomes = json.loads(worker.run(recording.script(probe), policy=policy).result)
    assert comparable(outcomes, probe) == comparable(recording.recorded(probe), probe)
