import datetime
import sys
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse import InputError
from synthouse.pipeline.parquet.writer import write_chunk
from synthouse.pipeline.targets import folder as target_module
from synthouse.pipeline.targets.folder import FolderTarget as Target
from synthouse.pipeline.targets.manifest import SCHEMA_FILE, Manifest
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.paths import open_output


def stage(target, version):
    rows = pa.record_batch({"version": [version] * 3})
    files = write_chunk([rows], target.staging / version, [], 0)
    with open_output(target.staging / version / SCHEMA_FILE) as file:
        pq.write_metadata(rows.schema, file)
    return Manifest(
        table="t",
        date=datetime.date(2026, 1, 1),
        run=version,
        batch=version,
        published_at=datetime.datetime.now(datetime.UTC),
        rows=3,
        seed=0,
        config_hash="",
        model=Path(),
        verdict=Verdict(checks=[]),
        partition_by=[],
        columns=list(rows.schema),
        files=files,
    )


def publish(target, version, overwrite=False, kept=1):
    target.publish(stage(target, version), target.batch(), overwrite, kept)


def versions(folder):
    return pq.read_table(folder)["version"].to_pylist()


@pytest.fixture
def target(tmp_path):
    return Target(tmp_path / "table")


def test_a_version_replaces_the_last_which_is_kept_outside_the_root(target):
    for version in "123":
        publish(target, version)
    assert (versions(target.root), versions(target.previous)) == (["3"] * 3, ["2"] * 3)
    assert target.holds_run("3")
    assert not any(target.staging.iterdir())


def test_each_rollback_goes_one_kept_version_further(target):
    for version in "1234":
        publish(target, version, kept=2)
    assert [target.roll_back().run for _ in range(2)] == ["3", "2"]
    assert (versions(target.root), versions(target.withdrawn)) == (["2"] * 3, ["3"] * 3)
    with pytest.raises(InputError, match="No earlier version"):
        target.roll_back()


def test_a_damaged_version_is_not_rolled_back_to(target):
    for version in "12":
        publish(target, version)
    next(target.previous.glob("*.parquet")).unlink()
    with pytest.raises(InputError, match="is damaged"):
        target.roll_back()
    assert target.holds_run("2")


def test_dates_have_their_own_versions_and_may_publish_in_any_order(target):
    one, other = (Target(target.root, f"ds=2026-03-0{day}") for day in (1, 2))
    slow = stage(one, "slow")
    publish(other, "quick")
    one.publish(slow, None, overwrite=False)
    assert versions(target.root) == ["slow"] * 3 + ["quick"] * 3
    assert [each.root for each in target.dates().values()] == [one.root, other.root]


def test_the_target_keeps_its_permissions(target):
    target.root.mkdir(mode=0o710)
    publish(target, "1")
    assert target.root.stat().st_mode & 0o777 == 0o710


def test_files_that_no_task_reported_are_not_published(target):
    manifest = stage(target, "1")
    write_chunk([pa.record_batch({"version": ["from a lost task"]})], target.staging / "1", [], 0)
    target.publish(manifest, None, overwrite=False)
    assert versions(target.root) == ["1"] * 3


def test_a_batch_that_lost_a_file_is_not_published(target):
    manifest = stage(target, "1")
    (target.staging / "1" / manifest.files[0].path).unlink()
    with pytest.raises(SynthouseError, match="has gone"):
        target.publish(manifest, None, overwrite=False)
    assert not target.root.exists()


def test_a_run_does_not_replace_a_version_that_came_after_it_began(target):
    slow = stage(target, "slow")
    publish(target, "quick")
    with pytest.raises(SynthouseError, match="Another run published"):
        target.publish(slow, None, overwrite=False)
    assert target.holds_run("quick")


def test_someone_elses_file_is_replaced_only_with_overwrite(target):
    publish(target, "1")
    (target.root / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt.*--overwrite"):
        publish(target, "2")
    publish(target, "3", overwrite=True)
    assert (target.previous / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("atomic", [True, False])
def test_a_swap_cut_off_before_any_step_is_finished_or_never_happened(tmp_path, monkeypatch, atomic):
    if atomic and sys.platform != "linux":
        pytest.skip("only Linux exchanges folders")
    if not atomic:
        monkeypatch.setattr(target_module, "_exchange", lambda *_: False)
    for steps in count():
        target = Target(tmp_path / str(steps) / "table")
        publish(target, "older")
        publish(target, "old")
        manifest = stage(target, "new")
        with monkeypatch.context() as patch:
            cut_off_after(steps, patch)
            try:
                target.publish(manifest, "old", overwrite=False)
                break
            except KeyboardInterrupt:
                pass
        if atomic:
            assert target.holds_run("old") or target.holds_run("new")
        target.recover()
        expected = ("new", "old") if steps >= 2 else ("old", "older")  # the second step records the intent
        assert (versions(target.root), versions(target.previous)) == tuple([version] * 3 for version in expected)
    assert steps >= 4


def cut_off_after(steps, patch):
    taken = count()
    for owner, name in (Path, "rename"), (Path, "replace"), (Path, "unlink"), (target_module, "_exchange"):

        def step(*arguments, original=getattr(owner, name), **keywords):  # noqa: B008
            if not str(arguments[0]).endswith("lock") and next(taken) == steps:
                raise KeyboardInterrupt
            return original(*arguments, **keywords)

        patch.setattr(owner, name, step)
