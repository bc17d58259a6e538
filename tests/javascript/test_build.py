"""The build's cache and edits, and the cache of machine code."""

import subprocess
import sys

import pytest

from kovan_sandboxes.javascript.build import stages
from kovan_sandboxes.javascript.build.edits import apply_edits
from kovan_sandboxes.javascript.build.pipeline import LICENCES, build


def test_a_stage_is_made_once_for_each_content_and_never_by_half(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "CACHE", tmp_path / "cache")
    source, made = tmp_path / "source", []
    source.write_text("one")
    first = stages.stage("example", [source], made.append)
    assert stages.stage("example", [source], made.append) == first
    assert len(made) == 1

    source.write_text("two")
    with pytest.raises(stages.BuildFailed, match="no-such-compiler"):
        stages.stage("example", [source], lambda folder: stages.execute("no-such-compiler"))
    assert list(first.parent.iterdir()) == [first]


def test_an_edit_keeps_to_its_function_and_fails_if_its_anchor_has_gone(tmp_path):
    (tmp_path / "quickjs.c").write_text("int a(void)\n{\n    return 1;\n}\nint b(void)\n{\n    return 1;\n}\n")
    (edits := tmp_path / "edits.toml").write_text('[[edit]]\nfunction = "b"\nfind = "1"\nreplace = "2"\n')
    apply_edits([edits], tmp_path)
    assert [line for line in (tmp_path / "quickjs.c").read_text().split() if line.endswith(";")] == ["1;", "2;"]
    with pytest.raises(stages.BuildFailed, match="matches 0 places"):
        apply_edits([edits], tmp_path)


def test_the_licences_of_what_is_built_in_are_gathered():
    build()
    assert all(f"==== {name}" in LICENCES.read_text() for name in ("QuickJS-ng", "musl", "luxon", "jmespath"))


_LOAD = """
import sys
from pathlib import Path
from kovan_sandboxes.javascript import image, instance, machine_code
built = image.Image()
instance.Instance(instance.Guest(machine_code.load_code(built, [Path(sys.argv[1])]), built), "run").close()
"""


def test_machine_code_is_kept_where_it_can_be_and_made_anew_where_not(tmp_path):
    def load(folder):
        subprocess.run([sys.executable, "-c", _LOAD, folder], check=True)

    build()
    load(tmp_path)
    (kept,) = tmp_path.iterdir()
    written = kept.stat().st_mtime_ns
    load(tmp_path)
    assert kept.stat().st_mtime_ns == written
    load(kept / "not a folder")
