"""The audit finds real people however the holdout was cut, and whatever the config says about subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.cheats import Auditor, failed, halves
from tests.people import arrow, loans, pensions, with_real_people
from tests.tables import customers

ONLY_PRIVACY = {"checks": {name: {"level": "off"} for name in ("ranges", "protected_values", "rules", "detector")}}


def auditor_of(real, holdout, **keys):
    """Return an auditor whose holdout is cut "by rows" or "by subjects", or that has "none"."""
    if holdout == "by rows":
        held, seen = halves(arrow(real), 0.15)
        return Auditor(seen, held, **keys)
    auditor = Auditor(arrow(real), **keys)
    auditor.real = replace(auditor.real, is_unseen=holdout == "by subjects")
    return auditor


@pytest.mark.parametrize("table", [pensions, loans])
@pytest.mark.parametrize(
    ("holdout", "subject"),
    [("by rows", None), ("by rows", False), ("none", None), ("none", False), ("by subjects", None)],
)
def test_a_few_real_people_are_refused_and_strangers_are_not(table, holdout, subject):
    real, fresh = table(), table(seed=1)
    auditor = auditor_of(real, holdout, privacy={"subject": subject})
    mixed = with_real_people(fresh, real)
    # Their identifiers and all that varies within a person are new, so that no whole row is a copy.
    renewed = {name: np.resize(fresh[name], len(mixed)) for name in ("polis", "rekening", "minutes") if name in fresh}
    assert "real_combinations" in failed(auditor.judge(arrow(mixed.assign(**renewed)), **ONLY_PRIVACY))
    assert not failed(auditor.judge(arrow(fresh), **ONLY_PRIVACY)) - {"columns", "pairs"}


@pytest.mark.parametrize("table", [pensions, loans])
def test_strangers_pass_every_check_beside_a_holdout_that_was_cut_by_rows(table):
    assert auditor_of(table(), "by rows").judge(arrow(table(seed=1))).outcome == "passed"


def test_real_people_do_not_hide_in_a_large_batch():
    real = pensions(people=300)
    batch = pd.concat([pensions(seed=1, people=20_000), real.drop_duplicates("polis")])
    [check] = auditor_of(real, "none").judge(arrow(batch), **ONLY_PRIVACY).reasons[:1]
    assert (check.name, check.failed, check.figure.value) == ("real_combinations", True, 1)
    assert "as a share of the real ones" in check.detail


def test_a_wrongly_declared_subject_does_not_blind_it():
    real = pensions().assign(letter=np.arange(5400) // 2)
    copies = real.assign(maand=7 - real["maand"], letter=real["letter"] + 9000, polis="none")
    auditor = auditor_of(real, "by subjects", privacy={"subject": "letter"})
    assert "real_combinations" in failed(auditor.judge(arrow(copies), **ONLY_PRIVACY))


def test_copies_of_independent_rows_need_no_holdout():
    auditor = auditor_of(customers().to_pandas(), "none")
    assert failed(auditor.judge(customers(), **ONLY_PRIVACY)) == {"real_combinations"}
    assert not failed(auditor.judge(customers(seed=1), **ONLY_PRIVACY))


def test_a_persons_identical_rows_are_still_copies():
    auditor = auditor_of(pensions().drop(columns="maand"), "by subjects")
    assert "exact_copies" in failed(auditor.judge(auditor.sample, **ONLY_PRIVACY))


def test_coarse_rows_counters_and_public_columns_may_be_equal():
    def table(seed):
        rng, prices = np.random.default_rng(seed), np.random.default_rng(9).integers(100, 9000, (2, 300))
        article = rng.integers(300, size=6000)
        goods = {"label": [f"goods {each}" for each in article], "cost": prices[0, article], "list": prices[1, article]}
        return pd.DataFrame(rng.integers(0, 4, (6000, 4)), columns=list("abcd")).assign(n=np.arange(6000), **goods)

    auditor = auditor_of(table(0), "by rows", columns={"label": {"public": True}})
    assert auditor.judge(arrow(table(1))).outcome == "passed"


def test_real_amounts_to_the_cent_are_refused_even_among_strangers():
    real = pensions()
    shuffled = pensions(seed=1).assign(uitkering=real["uitkering"].to_numpy()[::-1])
    [check] = auditor_of(real, "by rows").judge(arrow(shuffled), **ONLY_PRIVACY).reasons
    assert (check.name, check.figure.about, check.figure.value) == ("real_combinations", "uitkering", 1)


def test_what_a_smooth_formula_gives_is_no_copy():
    def readings(seed, noise):
        rng = np.random.default_rng(seed)
        warmth, dew = rng.integers(0, 70, (2, 20_000)) / 2
        wet = 100 * np.exp(-np.abs(warmth - dew) / (14 + warmth / 9)) + rng.normal(0, noise, 20_000)
        return pd.DataFrame({"warmth": warmth, "dew": dew, "wet": wet.round(2)})

    assert "real_combinations" not in failed(auditor_of(readings(0, 0), "none").judge(arrow(readings(1, 0.3))))


def test_a_few_large_subjects_do_not_leave_the_audit_undecided():
    def table(seed):
        rng = np.random.default_rng(seed)
        sizes = np.r_[np.full(8, 400), rng.integers(1, 6, 1500)]
        rows = customers(sizes.sum(), seed).to_pandas()
        return rows.assign(customer_id=rng.choice(10**7, len(sizes), replace=False).repeat(sizes))

    auditor = auditor_of(table(0), "by subjects")
    assert auditor.judge(arrow(table(1)), **ONLY_PRIVACY).outcome == "passed"
    assert "exact_copies" in failed(auditor.judge(auditor.sample, **ONLY_PRIVACY))
