"""The audit's metrics, on cases small enough to work out by hand."""

import math

import numpy as np
import pyarrow as pa
import pytest

from synthouse.synth.audit.metrics import fidelity, learners, validity
from synthouse.synth.audit.metrics.associations import associations
from synthouse.synth.audit.metrics.charts import column_charts
from synthouse.synth.audit.metrics.encoded_table import AuditTables, Axis, EncodedTable
from synthouse.synth.audit.metrics.neighbours import Neighbourhood
from synthouse.synth.audit.metrics.privacy import Privacy
from tests.cheats import Auditor, halves, shuffled
from tests.tables import customers, plan_for

NUMBER = Axis(plan_for(np.linspace(-100, 100, 1000)))
LETTER = Axis(plan_for(list("abcd") * 10))


def encoded(**columns):
    """Return an `EncodedTable` of these columns. A string stands for a column of its letters."""
    arrays = {name: pa.array(list(column)) for name, column in columns.items()}
    kinds = {name: LETTER if array.type == pa.string() else NUMBER for name, array in arrays.items()}
    axes = [Axis(kind.encoder.replace(field=kind.encoder.field.with_name(name))) for name, kind in kinds.items()]
    return EncodedTable.of(pa.table(arrays), axes)


def test_total_variation_of_a_column_and_of_a_pair():
    real, synthetic = encoded(x="aabb", y="aabb"), encoded(x="aaab", y="abba")
    tables = AuditTables(real, real, synthetic)
    assert [(each.value, each.real) for each in fidelity.column_figures(tables)] == [(0.25, 0), (0, 0)]
    # aa: 1/2 against 1/4; bb: 1/2 against 0; ab: 0 against 1/2; ba: 0 against 1/4
    assert [(each.about, each.value) for each in fidelity.pair_figures(tables)] == [("x and y", 0.75)]


def test_jensen_shannon_and_wasserstein():
    real, synthetic = encoded(x="aabb", n=[0.0, 10, 20, 40]), encoded(x="aaaa", n=[4.0, 14, 24, 44])
    divergence = (0.5 * math.log2(0.5 / 0.75) + 0.5 * math.log2(0.5 / 0.25) + math.log2(1 / 0.75)) / 2
    assert fidelity.jensen_shannon(real, synthetic) == pytest.approx(math.sqrt(divergence))
    assert fidelity.wasserstein(real, synthetic) == pytest.approx(4 / 40)


def test_the_three_kinds_of_association():
    matrix = associations(encoded(fine="abcd", coarse="aabb", n=[1.0, 2, 3, 4], m=[2.0, 1, 4, 3]))
    ratio = math.sqrt(4 / 5)  # the groups' means are 1.5 and 3.5, and the squares about 2.5 add up to 5
    expected = [[1, 0.5, 1, 1], [1, 1, ratio, ratio], [1, ratio, 1, 0.6], [1, ratio, 0.6, 1]]
    assert matrix == pytest.approx(np.array(expected))


def test_a_duplicate_is_its_own_second_neighbour():
    search = Neighbourhood(np.float32([[0, 0], [3, 4], [3, 4], [10, 0]]))
    assert search.nearest(np.float32([[0, 0], [3, 5]]), 3)[0] == pytest.approx(np.array([[0, 5, 5], [1, 1, 34**0.5]]))


def test_dcr_and_nndr():
    real = encoded(n=[-10.0, 10])  # their deviation is 10
    figures, _ = Privacy(AuditTables(real, encoded(n=[0.0]), encoded(n=[6.0])), real, np.full(3, 2 / 3)).distances()
    found = {each.name: (each.value, each.real) for each in figures if "training" in each.about}
    assert found == {"DCR": pytest.approx((0.4, 1)), "NNDR": pytest.approx((4 / 16, 1))}


def test_copies_count_beyond_those_that_the_holdout_attracts():
    real, holdout = encoded(n=np.arange(9.0)), encoded(n=[9.0])

    def copies(*synthetic):
        figure = next(Privacy(AuditTables(real, holdout, encoded(n=synthetic)), real, np.full(10, 0.9)).figures())
        return figure.value, figure.real, figure.excess

    assert copies(0.0, 1, 50, 60) == pytest.approx((0.5, 0, 0.5))
    assert copies(*np.arange(10.0)) == pytest.approx((0.9, 0.9, 0))  # every point of a grid, held out or not


def test_the_sample_is_thinned_back_to_the_sources_shares():
    auditor = Auditor(customers(40_000), label="plan", sample={"rows": 6000, "floor": 1000})
    is_gold = auditor.real.sample["plan"].to_numpy() == "gold"
    assert is_gold.mean() > 0.15
    assert is_gold[auditor.real.representative].mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("label", "minimum"), [("churned", 0.6), ("plan", 0.9), ("income", 0.85)])
def test_utility_is_the_real_rows_for_fresh_ones_and_none_for_shuffled_ones(label, minimum):
    fresh, real = halves(customers(12_000), 0.5)
    axes = Axis.all_of((auditor := Auditor(real)).profile)
    sample, holdout = (EncodedTable.of(rows, axes) for rows in (auditor.real.sample, auditor.holdout))
    [honest], [useless] = (
        learners.utility(AuditTables(sample, holdout, EncodedTable.of(rows, axes)), label)
        for rows in (fresh, shuffled(fresh))
    )
    assert min(honest.value, honest.real) > minimum
    assert useless.value == pytest.approx(0 if label == "income" else 0.5, abs=0.15)


def test_the_papers_five_classifiers():
    n = np.tile([-50.0, 50], 200)
    real, swapped = encoded(n=n, y="ab" * 200), encoded(n=n, y="ba" * 200)
    figures = list(learners.paper_utility(AuditTables(real, real, swapped), "y"))
    assert len({each.about for each in figures}) == 5
    assert {(each.name, each.real, each.value) for each in figures} == {("accuracy", 1, 0), ("F1", 1, 0), ("AUC", 1, 0)}


@pytest.mark.parametrize(
    ("labels", "f1", "area"),
    [
        ("a" * 300 + "b" * 100, (6 / 7 + 0) / 2, 0.5),
        # The first class is never mistaken for the second, and every row of the third is taken for one of the second.
        ("a" * 200 + "b" * 150 + "c" * 50, 0.5 * 1 + 0.375 * 6 / 7, 0.5 * 1 + 0.375 * 0.9 + 0.125 * 0.5),
    ],
    ids=["two classes count equally", "more are weighted by their rows"],
)
def test_the_papers_measures_average_classes_as_its_authors_do(labels, f1, area):
    real = encoded(n=np.array([*map(ord, labels)], float), y=labels)
    without_last_class = real[np.resize(np.arange(labels.index(labels[-1])), len(real))]
    figures = learners.paper_utility(AuditTables(real, real, without_last_class), "y")
    scores = {each.name: each.value for each in figures if each.about == "decision tree"}
    assert (scores["F1"], scores["AUC"]) == pytest.approx((f1, area))


def test_each_kind_of_violation_is_counted():
    n = np.arange(1000)
    real = {"code": n % 3, "name": np.array(list("abc"))[n % 3], "size": np.array(list("SML"))[n // 3 % 3], "n": n / 3}
    profile = Auditor(pa.table(real)).profile
    rows = {"code": [0, 1, 2, 0], "name": list("abca"), "size": list("SMLS"), "n": [9.0, 9, 9, 9]}
    assert not +validity.Violations.of(pa.table(rows), profile).counts
    rows |= {"name": list("bbca"), "size": ["S", "XL", "XL", "S"], "n": [-1, 9, np.nan, 1e6]}
    found = validity.Violations.of(pa.table(rows), profile)
    assert [(each.name, each.value, each.about) for each in found.figures(found, exact=True)] == [
        ("ranges", 0.75, "n"),
        ("protected_values", 0.5, "size"),
        ("rules", 0.25, "combinations of code, name"),
    ]


@pytest.mark.parametrize("buckets", [1, 7])
def test_repeated_keys_are_found_across_tasks(buckets):
    tasks = [pa.chunked_array([[*map(str, keys), None]]) for keys in (range(100), range(97, 200))]
    parts = zip(*(validity.into_buckets(keys, buckets) for keys in tasks), strict=True)
    assert sum(map(validity.count_repeats, parts)) == 3


def test_a_chart_shows_the_profile_and_lumps_what_it_does_not_list():
    axis = Axis(plan_for(["a"] * 60 + ["b"] * 20 + ["secret"]))
    histogram, bars = column_charts(axis, *axis.read(pa.array(["a", "a", "b", "secret"])))
    assert histogram is None
    assert (bars.labels, bars.real, bars.synthetic) == (["a", "b", "all others"], [0.75, 0.25, 0], [0.5, 0.25, 0.25])

    real = pa.array([*range(1, 301), *[0] * 100, *[None] * 100])
    axis = Axis(plan_for(real))
    histogram, bars = column_charts(axis, *axis.read(real))
    assert (bars.labels, bars.real) == (["0", "null"], pytest.approx([0.2, 0.2]))
    assert sum(histogram.real) == pytest.approx(0.6)
    assert histogram.synthetic == pytest.approx(histogram.real, abs=0.005)
