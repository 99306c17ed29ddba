"""What a column is taken for, and the look that its values keep."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import Synthesizer
from synthouse.synth.columns import MadeUp
from tests.tables import QUICK, plan_for, profile_of, span, valid

ROWS = 3000
RNG = np.random.default_rng(0)
NAMES = ["Anna Miller", "John Smith", "Maria Garcia", "David Brown", "Laura Wilson"]
NAMES += [f"{first} {last}" for first in ("Paul", "Karen", "Steven") for last in ("Taylor", "Moore", "Clark")]


def twin_of(rows=ROWS, **columns):
    return valid(Synthesizer.fit(pd.DataFrame(columns), model=QUICK)).sample(rows)


def drawn(column, rows=20_000):
    encoder = plan_for(column)
    return encoder.at_quantiles(np.random.default_rng(1).random(rows)).to_numpy(zero_copy_only=False)


@pytest.mark.parametrize(
    ("name", "column", "is_made_up"),
    [
        ("has_password", RNG.integers(0, 2, ROWS), False),
        ("verified_ssn", RNG.choice(["Y", "N", ""], ROWS), False),
        ("has_last_name", RNG.choice(["yes", "no"], ROWS), False),
        ("policy_code", np.ones(ROWS, int), False),
        ("account_ref", ["MAIN"] * ROWS, False),
        ("days_since_login", RNG.integers(0, 365, ROWS), False),
        ("spend_per_customer", RNG.lognormal(8, 0.4, ROWS).astype(int), False),
        ("longest_session", RNG.lognormal(6, 1, ROWS).astype(int), False),
        ("brand", RNG.choice(NAMES, ROWS), False),
        ("session", RNG.integers(0, 10**6, ROWS), True),
        ("max_user_id", RNG.lognormal(8, 0.4, ROWS).astype(int), True),
        ("customer", RNG.lognormal(8, 0.2, ROWS).astype(int), True),
        ("agent", RNG.choice(NAMES, ROWS), True),
        ("contact", ["anna@corp.com"] * ROWS, True),
    ],
)
def test_values_decide_and_names_only_hint(name, column, is_made_up):
    assert isinstance(profile_of(pa.table({name: column})).encoders[name], MadeUp) == is_made_up


def test_codes_keep_their_width_zeros_and_prefixes():
    kinds = RNG.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    serials = RNG.permutation(ROWS)
    twin = twin_of(
        branch_code=[f"{each:05}" for each in RNG.integers(1, 3000, ROWS)],
        document=[
            ("INV-{:06}", "CR/{:05}", "7{:04}")[kind].format(each) for kind, each in zip(kinds, serials, strict=True)
        ],
    )
    assert twin["branch_code"].str.fullmatch(r"0\d{4}").all()
    assert twin["document"].is_unique
    shares = [twin["document"].str.fullmatch(each).mean() for each in (r"INV-0\d{5}", r"CR/\d{5}", r"\d{5}")]
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


def test_zeros_give_way_before_a_key_repeats_or_is_a_real_one():
    real = [f"{each:05}" for each in range(ROWS)]
    encoder = profile_of(pa.table({"patient_no": real})).encoders["patient_no"]
    for rows, pattern in (ROWS, r"0\d{4}"), (40_000, r"\d{5}"):
        keys = pd.Series(encoder.make(np.arange(rows), span(rows)))
        assert (keys.str.fullmatch(pattern).all(), keys.is_unique, keys.isin(real).any()) == (True, True, False)


def test_postcodes_keep_their_width_in_a_batch_of_any_size():
    encoder = profile_of(pa.table({"zip": RNG.choice(RNG.integers(1001, 99_950, 2000), ROWS)})).encoders["zip"]
    assert max(encoder.make(np.arange(10**6), span(10**7)).to_pylist()) < 100_000


def test_identifiers_and_personal_data_keep_their_placeholders():
    kind = RNG.choice(3, ROWS, p=[0.7, 0.2, 0.1])
    twin = twin_of(
        agent_id=np.choose(kind, [RNG.choice(RNG.integers(10**5, 10**6, 400), ROWS), -1, 999_999]),
        email=np.choose(RNG.permutation(kind), [[f"p{each}@corp.com" for each in range(ROWS)], "", "unknown"]),
    )
    shares = [
        (twin[name] == each).mean()
        for name, each in [("agent_id", -1), ("agent_id", 999_999), ("email", ""), ("email", "unknown")]
    ]
    assert shares == pytest.approx([0.2, 0.1, 0.2, 0.1], abs=0.04)


def test_prices_keep_their_endings():
    cents = (
        np.rint(
            100 * drawn(RNG.lognormal(5, 1, ROWS) // 1 + RNG.choice([0.99, 0.95, 0], ROWS, p=[0.6, 0.3, 0.1]).round(2))
        )
        % 100
    )
    assert [np.mean(cents == each) for each in (99, 95, 0)] == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


def test_round_amounts_keep_their_share():
    steps = RNG.choice([1, 50, 1000], ROWS, p=[0.5, 0.3, 0.2])
    real = (RNG.uniform(10**4, 10**6, ROWS) // steps * steps).astype(int)
    for step in 50, 1000:
        assert np.mean(drawn(real) % step == 0) == pytest.approx(np.mean(real % step == 0), abs=0.04)


def test_only_small_numbers_have_fractions():
    ages = drawn(
        np.where(RNG.random(ROWS) < 0.05, RNG.uniform(0.1, 0.9, ROWS).round(2), RNG.gamma(4, 9, ROWS) // 1 + 1)
    )
    assert (ages[ages >= 1] % 1 == 0).all()
    assert np.mean(ages < 1) == pytest.approx(0.05, abs=0.015)


def test_smooth_numbers_get_no_grid():
    assert plan_for(RNG.lognormal(4, 1, 50_000).round(2)).grids is None


def test_a_nearly_constant_column_keeps_its_tail():
    refunds = drawn(np.r_[np.zeros(ROWS), RNG.uniform(10, 500, 25).round(2)])
    assert np.mean(refunds > 0) == pytest.approx(25 / ROWS, rel=0.3)
    assert len(set(refunds)) > 20
