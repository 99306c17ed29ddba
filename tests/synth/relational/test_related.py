"""The statistics of a foreign key, with all keys in one bucket of the join."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.audit.metrics.relations import relation_figures
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import DetectedKind
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.fitting import LinkContext, fit_link, with_join_stats
from synthouse.synth.relational.join import DAY, join
from synthouse.synth.relational.keys import HASH, key_hashes
from synthouse.synth.relational.link import SIBLINGS, Link
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.sample import ParentChildSample
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from tests.tables import released

LINK = Link(
    reference=Reference(
        columns=["parent"], table="parents", key=["id"], role="main", may_be_null=True, parent_fields=[]
    )
)


def hashes_of(keys):
    return key_hashes({"key": pa.array(keys)}, ["key"])


def parents_of(count):
    ids = np.arange(count)
    return pa.record_batch({"id": ids, HASH: hashes_of(ids), SUBJECT: hashes_of(ids).view(np.int64)})


def joined(count, keys, days=None, dates=1):
    """Join children with these foreign keys to `count` parents. Return the link, the counts and the joined columns."""
    link = LINK.replace(reference=LINK.reference.replace(is_daily=dates > 1))
    children = pa.record_batch({HASH: hashes_of(keys), DAY: np.zeros(len(keys), int) if days is None else days})
    matches, columns = join(link, children, parents_of(count), dates, Policy())
    return with_join_stats(link, matches, len(keys), dates), matches, columns


@given(st.lists(st.integers(0, 12), max_size=40), st.sampled_from([np.int8, np.uint64, np.float64]))
def test_a_join_finds_orphans_and_siblings_whatever_the_type_of_whole_number(keys, type):
    keys = [0, *keys]
    _, matches, columns = joined(10, np.array(keys, type))
    assert columns["parent"].to_pylist() == [key >= 10 for key in keys]
    assert columns[SIBLINGS].to_pylist() == [keys.count(key) if key < 10 else None for key in keys]
    assert matches.orphans == sum(key >= 10 for key in keys)


def test_counts_keep_childless_parents_the_heavy_tail_and_the_total_but_hide_a_single_parents_count():
    sizes = np.random.default_rng(0).zipf(2.0, 20_000).clip(max=5000) - 1
    link, *_ = joined(len(sizes), np.repeat(np.arange(len(sizes)), sizes))
    drawn = link.draw_child_counts(parents_of(len(sizes)), seed=1, day=0)
    assert ks_2samp(sizes, drawn, method="asymp").statistic < 0.005
    assert drawn.sum() == pytest.approx(sizes.sum(), rel=0.01)
    assert max(link.counts.means) == np.sort(sizes)[-5:].mean()


def test_cells_tell_a_small_kind_of_parent_apart_and_quiet_kinds_beside_busy_ones():
    kinds = np.repeat(np.arange(61), [40] * 60 + [12])
    means = np.where(kinds < 30, 200, 2) * np.where(kinds == 60, 150, 1) * np.where(kinds == 45, 3, 1)
    parents = parents_of(len(kinds)).append_column("kind", pa.array(kinds))
    sizes = np.random.default_rng(0).poisson(means)
    reference = LINK.reference.replace(parent_fields=[parents.schema.field("kind")])
    children = pa.record_batch({"parent": parents["id"]})
    sample = ParentChildSample.of(reference, parents, (hashes_of(parents["id"]), sizes), children, kinds)
    context = LinkContext("children", TableSettings(), TableSettings(), False, None, repeatable=[])
    cells = fit_link(reference, sample, context).cells.find(parents)
    expected = (np.bincount(cells, sizes) / np.bincount(cells))[cells]
    assert [expected[kinds == kind].mean() for kind in (0, 45, 60)] == pytest.approx([200, 6, 300], rel=0.15)


@pytest.mark.parametrize("regulars", [400, 4000])
def test_a_parent_that_has_children_on_one_date_comes_back_as_often_as_in_the_source(regulars):
    rng = np.random.default_rng(0)
    link, *_ = joined(4000, rng.integers(0, regulars, 2000), np.repeat(np.arange(10), 200), dates=10)
    days = [link.draw_child_counts(parents_of(4000), seed=day, day=day) > 0 for day in range(10)]
    again = np.mean([later[earlier].mean() for earlier, later in pairwise(days)])
    assert again == pytest.approx(1 - np.exp(-200 / regulars), abs=0.05)


def test_the_audit_sees_orphans_and_another_fan_out():
    link, real, _ = joined(1000, np.repeat(np.arange(1000), np.arange(1000) % 5))
    _, even, _ = joined(1000, np.r_[np.repeat(np.arange(1000), 2), -1])
    figures = [
        [each.value for each in relation_figures([link], [found], [0], 2000, follows_parent=True)]
        for found in (real, even)
    ]
    assert figures == [pytest.approx([0, 0]), pytest.approx([1 / 2000, 0.4])]


def test_a_child_is_held_out_with_its_root():
    keys, roots = np.repeat(np.arange(500), 3), parents_of(500)
    children = pa.record_batch({SUBJECT: joined(500, keys)[2][SUBJECT]})
    held = Holdout(50, 0.1, "id").contains(RowBatch(roots))
    assert held.any()
    assert (Holdout(150, 0.1, subject=Subject(columns=[SUBJECT])).contains(RowBatch(children)) == held[keys]).all()


@pytest.mark.parametrize("real", [[f"C{n:02}" for n in range(60)], np.arange(100, 160, dtype=np.int16)])
def test_the_keys_of_an_append_only_table_stay_unique_however_many_rows_are_added(real):
    real = pa.array(real)
    shape = released(ColumnSummary.of(real), real.type).shape(DetectedKind("declared"))
    keys = shape.append_only_keys(np.arange(5000), seed=0).to_pylist()
    assert len(set(keys)) == 5000
    assert shape.append_only_keys(np.arange(30, 120), seed=0).to_pylist() == keys[30:120]
