import pytest

from kovan_sandboxes.protocol.frames import Policy
from tests.support.guest import evaluate, run

SMALL = Policy(memory_mib=32)


@pytest.mark.parametrize(
    "code",
    [
        "const zlib = require('zlib'), member = zlib.gzipSync(Buffer.alloc(1e6));"
        "zlib.gunzipSync(Buffer.concat(Array(2000).fill(member)))",
        "require('crypto').scryptSync('p', 's', 8, { N: 2 ** 20, maxmem: 2e9 })",
        "require('crypto').pbkdf2Sync('p', 's', 1, 2e9, 'sha1')",
        "require('crypto').createHash('shake128', { outputLength: 2e9 }).digest()",
        "const key = Buffer.alloc(16); for (;;) require('crypto').createCipheriv('aes-128-ctr', key, key).update('')",
        "new Intl.Segmenter().segment('a'.repeat(6e5))",
    ],
)
def test_work_in_the_host_is_held_to_the_tasks_memory_limit(code):
    assert "memory limit of 32 MiB" in run(code, policy=SMALL).error["message"]
    assert evaluate("return 1") == 1


def test_ciphers_that_one_task_leaves_open_are_gone_for_the_next():
    most = """const { createCipheriv } = require('crypto'), key = Buffer.alloc(16);
        for (let i = 0; i < 1500; i++) createCipheriv('aes-128-ctr', key, key).update('')"""
    for _ in range(2):
        assert run(most, policy=Policy(memory_mib=8)).error is None


def test_tasks_share_no_random_bytes():
    draw = "const crypto = require('crypto'); return [crypto.randomUUID(), crypto.randomBytes(16).toString('hex')]"
    assert len({value for _ in range(5) for value in evaluate(draw)}) == 10


def test_each_task_has_its_own_local_zone():
    code = "return [new Date(0).getHours(), new Date(0).toLocaleTimeString('de')]"
    zones = ("Asia/Tokyo", "UTC", "Europe/Berlin")
    hours = [evaluate(code, policy=Policy(process_timezone=zone)) for zone in zones]
    assert hours == [[9, "09:00:00"], [0, "00:00:00"], [1, "01:00:00"]]


def test_luxons_settings_still_apply_when_code_changes_them():
    code = """
        require('luxon').Settings.defaultLocale = 'de';
        return DateTime.fromISO('2024-03-05').plus({ days: 1 }).toFormat('cccc');
    """
    assert evaluate(code, policy=Policy(node_packages=("luxon",))) == "Mittwoch"


@pytest.mark.parametrize(
    "name",
    ["WebAssembly.instantiate", "Intl.DurationFormat", "Atomics.wait", "crypto.createECDH", "zlib.brotliCompressSync"],
)
def test_what_kovan_lacks_fails_by_name(name):
    outcome = run(f"const crypto = require('crypto'), zlib = require('zlib'); {name}()")
    assert outcome.error["message"].startswith(f"{name} is not available in kovan's wasm runtime. The operator can")


def test_a_cipher_that_only_node_has_names_the_setting():
    outcome = run("require('crypto').createCipheriv('aria-128-cbc', Buffer.alloc(16), Buffer.alloc(16))")
    assert "Unknown cipher" in outcome.error["message"] and "javascript_runtime" in outcome.error["message"]
