"""The build's cache and patches, and the cache of machine code."""

import subprocess
import sys

import pytest

from kovan_sandboxes.javascript.build import patches, stages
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


SOURCE = "int answer(void)\n{\n" + "".join(f"    step({number});\n" for number in range(12)) + "}\n"


def release(folder, source):
    folder.mkdir()
    (folder / "quickjs.c").write_text(source)
    return folder


def test_the_series_comes_back_from_a_checkout_as_it_went_in(tmp_path):
    def texts(folder):
        return {path.name: path.read_text() for path in folder.iterdir()}

    (exported := tmp_path / "exported").mkdir()
    patches.import_series(patches.upstream(), stages.SOURCES / "patches", tmp_path / "checkout")
    patches.export_series(tmp_path / "checkout", exported)
    assert texts(exported) == texts(stages.SOURCES / "patches")


def test_a_patch_whose_context_has_changed_fails_the_build_until_it_is_rebased(tmp_path):
    checkout, series = tmp_path / "checkout", tmp_path / "series"
    old, new = release(tmp_path / "old", SOURCE), release(tmp_path / "new", SOURCE.replace("(3)", "(30)"))
    series.mkdir()
    patches.import_series(old, series, checkout)
    (checkout / "quickjs.c").write_text(SOURCE.replace("(6)", "(60)"))
    stages.execute("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-amOurs", folder=checkout)
    patches.export_series(checkout, series)
    with pytest.raises(stages.BuildFailed, match="FAILED"):
        patches.apply(new, list(series.iterdir()), tmp_path / "refused")

    patches.import_series(new, series, checkout)
    patches.export_series(checkout, series)
    patches.apply(new, list(series.iterdir()), tmp_path / "merged")
    assert (tmp_path / "merged" / "quickjs.c").read_text() == SOURCE.replace("(3)", "(30)").replace("(6)", "(60)")


def test_a_change_to_a_function_that_we_stand_in_for_fails_the_build(tmp_path):
    (ours := tmp_path / "ours.c").write_text("// Upstream: answer@000000")
    with pytest.raises(stages.BuildFailed, match="is now answer@") as failure:
        patches.check_reviewed(old := release(tmp_path / "old", SOURCE), [ours])
    ours.write_text(f"// Upstream: {str(failure.value).split()[-1]}")
    patches.check_reviewed(old, [ours])
    with pytest.raises(stages.BuildFailed, match="is now answer@"):
        patches.check_reviewed(release(tmp_path / "new", SOURCE.replace("(11)", "(12)")), [ours])
    with pytest.raises(stages.BuildFailed, match="is now gone"):
        patches.check_reviewed(release(tmp_path / "newer", SOURCE.replace("answer", "reply")), [ours])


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
