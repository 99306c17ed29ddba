"""With privacy.subject, a value that one person has is rare, however many rows that person has."""

from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import InputError, Synthesizer
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.subject_counts import RowSubjects
from tests.tables import QUICK, released

SUBJECT = {"subject": "who"}


@pytest.fixture(scope="module")
def visits():
    """Return hospital visits in which two patients, with 200 visits each, have all the unusual values."""
    rng = np.random.default_rng(0)
    ward = rng.integers(4, size=6000)
    real = pd.DataFrame(
        {
            "who": rng.integers(2, 400, 6000),
            "site": rng.choice(["north", "south"], 6000),
            "ward": ward,
            "floor": ward // 2,
            "illness": rng.choice(["flu", "gout"], 6000),
            "salary": rng.normal(50_000, 5000, 6000).round(),
        }
    )
    odd = {"who": np.arange(400) % 2, "site": "island", "ward": 0, "floor": 0, "illness": "kuru", "salary": 987_654.0}
    mismatched = real[:60].assign(who=0, ward=3, floor=0)
    return pd.concat([real, pd.DataFrame(odd), mismatched], ignore_index=True)


def traces(real, tmp_path, **keys):
    """Fit a model, and return for each unusual value whether it appears in the model or in its rows."""
    model = Synthesizer.fit(real, model=QUICK, partition_by=["site"], **keys)
    model.save(tmp_path)
    fake, stored = model.sample(20_000), (tmp_path / "model.json").read_text()
    found = {text: text in stored or text in fake.to_csv() for text in ("island", "kuru", "987654")}
    return found | {"pair": len(fake.query("ward == 3 and floor == 0")) > 0, "extreme": fake["salary"].max() > 80_000}


def test_counting_rows_keeps_what_two_people_repeat(visits, tmp_path):
    assert all(traces(visits, tmp_path, privacy={"subject": False}).values())


@pytest.mark.parametrize(("name", "privacy"), [("who", SUBJECT), ("patient_no", {})])
def test_counting_subjects_leaves_it_out(visits, tmp_path, name, privacy):
    assert not any(traces(visits.rename(columns={"who": name}), tmp_path, privacy=privacy).values())


def test_a_public_column_is_exempt_and_the_subject_may_be_dropped(visits, tmp_path):
    found = traces(visits, tmp_path, privacy=SUBJECT, columns={"illness": {"public": True}, "who": {"kind": "drop"}})
    assert [name for name, is_there in found.items() if is_there] == ["kuru"]


def test_the_subject_gets_surrogates_whatever_its_name(visits):
    fake = Synthesizer.fit(visits, model=QUICK, privacy=SUBJECT).sample(len(visits))
    assert not set(fake["who"]) & set(visits["who"])


def test_a_subject_is_held_out_whole(visits):
    settings = TableSettings.parse({"privacy": SUBJECT}, "")
    held = Holdout.of(len(visits), settings, Policy.of(settings)).contains(RowBatch(pa.record_batch(visits)))
    assert held.any()
    assert not set(visits["who"][held]) & set(visits["who"][~held])


def test_subjects_are_counted_across_batches_and_only_once():
    def part(people):
        numbers = np.r_[np.tile([1.0, 2.0], 3), np.random.default_rng(people[0]).random(9000)]
        return ColumnSummary.of(
            pa.array(numbers), row_subjects=RowSubjects(np.resize(np.uint64(people), (1, len(numbers))), 5)
        )

    summary = reduce(ColumnSummary.merge, (part([10 + batch, 7]) for batch in range(12)))
    assert released(summary, pa.float64()).common[0].to_pylist() == [1.0]
    assert summary.histogram.dropped_bits
    assert len(summary.histogram.subjects.full) == len(summary.histogram.cells)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"privacy": {"subject": "whom"}}, "Did you mean 'who'"),
        ({"privacy": {"subject": "floor"}}, "subjects"),
        ({"privacy": SUBJECT, "partition_by": ["who"]}, "is privacy.subject"),
        ({"privacy": SUBJECT, "columns": {"who": {"public": True}}}, "would keep its real values"),
    ],
)
def test_a_bad_subject(visits, keys, message):
    with pytest.raises(InputError, match=message):
        Synthesizer.fit(visits, model=QUICK, **keys)
