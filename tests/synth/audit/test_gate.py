"""The gate against generators that cheat, and against honest ones that merely look as if they did."""

import re

import numpy as np
import pyarrow as pa
import pytest

from synthouse import InputError, Synthesizer
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import AuditSettings, judge
from synthouse.synth.audit.metrics.results import Figure
from tests.cheats import Auditor, failed, halves, laced, noisy, shuffled
from tests.tables import QUICK, customers

PRIVACY = {name for name, definition in CHECK_DEFINITIONS.items() if definition.group == "privacy"}


@pytest.fixture(scope="module")
def auditor():
    return Auditor(customers(12_000), label="plan", columns={"amount": {"sensitive": True}})


@pytest.fixture(scope="module")
def fresh():
    return customers(12_000, seed=1)


def verdict_on(*figures, **settings):
    return judge(list(figures), AuditSettings.parse(settings, ""))


def test_fresh_rows_pass_every_check(auditor, fresh):
    verdict = auditor.judge(fresh)
    assert verdict.outcome == "passed"
    assert all(check.passed for check in verdict.checks)


def test_copies_fail_every_test_of_privacy(auditor):
    verdict = auditor.judge(auditor.sample)
    assert (verdict.outcome, failed(verdict)) == ("refused", PRIVACY - {"made_up_values", "history_copies"})


def test_noise_does_not_hide_copies(auditor):
    assert {"nearest_share", "membership", "outlier_membership"} <= failed(auditor.judge(noisy(auditor.sample)))


def test_a_twentieth_of_copies_is_refused(auditor, fresh):
    assert "exact_copies" in failed(auditor.judge(laced(fresh, auditor.sample)))


def test_shuffled_columns_warn(auditor, fresh):
    verdict = auditor.judge(shuffled(fresh))
    assert (verdict.outcome, failed(verdict)) == ("warned", {"pairs", "detector", "utility"})
    assert verdict.reasons[0].figure.about == "plan and income"


def test_a_shifted_column_is_named(auditor, fresh):
    verdict = auditor.judge(fresh.filter(fresh["region"].to_numpy() != "east"))
    assert next(check for check in verdict.checks if check.name == "columns").figure.about == "region"
    assert "columns" in failed(verdict)


def test_real_identifiers_on_fresh_rows_are_refused(fresh):
    emails = pa.array([f"person{n}@mail.test" for n in range(len(fresh))])
    auditor = Auditor(customers(len(fresh)).append_column("email", emails))
    leaked = fresh.slice(0, len(auditor.sample)).append_column("email", auditor.sample["email"])
    assert failed(auditor.judge(leaked)) == {"made_up_values", "real_combinations"}


@pytest.mark.slow
def test_the_errors_are_as_wide_as_the_noise():
    """Over many honest tables, an excess in units of its error has a spread of at most about one."""
    scores, off = {}, {"detector": {"level": "off"}}
    for seed in range(25):
        fresh, real = halves(customers(3000, seed), 0.4, seed)
        for figure in Auditor(real, rules={"find": False}).measure(fresh, checks=off).checked:
            scores.setdefault(figure.name, []).append(figure.excess / figure.error)
    for name in "near_copies", "nearest_share", "membership", "outlier_membership":
        assert abs(np.mean(scores[name])) < 0.6
        assert 0.5 < np.std(scores[name]) < 1.4


def duplicates(rng):
    return {name: np.minimum(rng.geometric(0.8, 8000), 9) for name in "abcdef"}


def grid(rng):
    return {"day": pa.array(np.int32(np.arange(8000) // 20), pa.date32()), "store": np.arange(8000) % 20}


def one_number(rng):
    return {"x": rng.normal(size=8000)}


def rare_class(rng):
    return {"x": rng.normal(size=60_000), "y": rng.normal(size=60_000), "label": rng.random(60_000) < 0.02}


@pytest.mark.parametrize("make", [duplicates, grid, one_number, rare_class])
def test_an_honest_engine_passes_where_rows_must_resemble_real_ones(make):
    table = pa.table(make(np.random.default_rng(0)))
    keys = {"label": "label", "sample": {"rows": 3000, "floor": 1000}} if make is rare_class else {}
    rows = Synthesizer.fit(table, model=QUICK, **keys).sample_arrow(8000)
    assert Auditor(table, **keys).judge(rows).outcome == "passed"


@pytest.mark.parametrize("rows", [8, 60, 400])
def test_too_few_rows_are_inconclusive(rows):
    auditor, fresh = Auditor(customers(rows).select(["income", "amount"])), customers(rows, seed=1)
    verdict = auditor.judge(fresh.select(["income", "amount"]), checks={"ranges": {"level": "off"}})
    assert (verdict.outcome, verdict.blocks) == ("inconclusive", False)
    assert "too few rows" in verdict.reasons[0].detail


def test_a_small_table_that_is_copied_is_refused_all_the_same():
    auditor = Auditor(customers(600))
    assert "exact_copies" in failed(auditor.judge(auditor.sample))


def test_a_check_fails_only_beyond_both_its_limit_and_the_noise():
    def outcome(excess, error, tests=1):
        return verdict_on(Figure(name="membership", value=0.6, excess=excess, error=error, tests=tests)).outcome

    assert [outcome(0.11, 0.001), outcome(0.13, 0.001), outcome(0.13, 0.06)] == ["passed", "refused", "passed"]
    assert [outcome(0.13, 0.04), outcome(0.13, 0.04, tests=50)] == ["refused", "passed"]
    assert outcome(0, 0.2) == "inconclusive"


def test_limits_levels_strict_and_enforce():
    copies, unknown = Figure(name="exact_copies", value=0.1, excess=0.1), Figure(name="membership")
    assert verdict_on(copies).blocks
    assert verdict_on(copies, checks={"exact_copies": {"limit": 0.2}}).outcome == "passed"
    assert verdict_on(copies, checks={"exact_copies": {"level": "warning"}}).outcome == "warned"
    assert verdict_on(copies, checks={"exact_copies": {"level": "off"}}).checks == []
    assert (verdict_on(copies, enforce=False).outcome, verdict_on(copies, enforce=False).blocks) == ("refused", False)
    assert (verdict_on(unknown).blocks, verdict_on(unknown, strict=True).blocks) == (False, True)
    with pytest.raises(InputError, match="Did you mean 'exact_copies'"):
        verdict_on(checks={"exact_copy": {}})


@pytest.mark.parametrize(
    ("figure", "bound", "terms"),
    [
        (
            Figure(name="detector", value=0.821, real=0.799, excess=0.321),
            "at most 0.700",
            "0.500 by chance alone + 0.200",
        ),
        (
            Figure(name="exact_copies", value=0.5, real=0.01, excess=0.49),
            "at most 3.00%",
            "1.00% for real rows + 2.00%",
        ),
        (Figure(name="utility", value=0.7, real=0.9, excess=0.2), "at least 0.850", "0.900 for real rows - 0.050"),
        (Figure(name="agreement", value=0.6, real=0.8, excess=0.2), "75.00% to 85.00%", "80.00% for real rows ± 5.00%"),
        (Figure(name="exceptions", value=0, real=0.02, excess=0.015), "1.50% to 2.50%", "2.00% for real rows ± 0.50%"),
        (Figure(name="rules", value=0.1, real=0.003, excess=0.1), "at most 0.00%", ""),
    ],
)
def test_a_limit_is_in_the_unit_of_its_score_and_its_terms_add_up(figure, bound, terms):
    def check_at(value):
        excess = figure.excess - abs(value - figure.value)
        return judge([figure.replace(value=value, excess=excess)], AuditSettings()).checks[0]

    [check] = judge([figure], AuditSettings()).checks
    limit = CHECK_DEFINITIONS[figure.name].limit_for(figure, check.allowed)
    assert (limit.bound, limit.terms.removesuffix(" allowed"), bound in check.detail) == (bound, terms, True)
    edges = [float(each) / (100 if "%" in bound else 1) for each in re.findall(r"[\d.]+", bound)]
    edge = min(edges, key=lambda each: abs(each - figure.value))
    step = np.sign(figure.value - edge) * 1e-6
    assert (check_at(edge - step).passed, check_at(edge + step).passed) == (True, False)
