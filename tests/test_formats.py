"""What each released format stored must open whole. The fixtures hold a run on 400 made-up customers."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from synthouse import Synthesizer
from synthouse.pipeline.manifest import Batch
from synthouse.pipeline.runs import Run
from synthouse.pipeline.target import Target
from synthouse.synth.plan import Plan
from synthouse.synth.stored import FORMAT

pytestmark = pytest.mark.parametrize(
    "folder",
    [Path(__file__).parent / "formats" / str(version) for version in range(1, FORMAT + 1)],
    ids=lambda f: f.name,
)


def test_a_run_and_its_target_open(folder):
    run, target = Run(folder / "run"), Target(folder / "target")
    assert target.holds(run.order.id)
    assert (run.rows, run.settings.label, run.profile().rows) == (400, "churned", 400)
    assert Plan.read(run.result("generate") / "plan.json").rows == 400
    assert Batch.read(run.result("generate") / "batch.json").files == target.manifest().files
    assert run.verdict() == target.manifest().verdict


def test_a_model_still_generates_what_it_learned(folder):
    schema = pq.read_schema(folder / "target/_common_metadata")
    then = pq.read_table(folder / "target", schema=schema).to_pandas()
    rows = Synthesizer.load(Run(folder / "run").result("train")).sample_arrow(8000)
    now = rows.to_pandas()
    assert rows.schema == schema
    assert now["region"].value_counts().to_dict() == (20 * then["region"].value_counts()).to_dict()
    assert (now["mortgage"] == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert now.groupby("plan")["income"].median()[["basic", "plus"]].tolist() == pytest.approx([30, 70], abs=5)


def test_an_autoregressive_model_still_generates_what_it_learned(folder):
    rows = Synthesizer.load(folder / "autoregressive").sample(8000)
    assert (rows["mortgage"] == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert rows.groupby("plan")["income"].median()[["basic", "plus"]].tolist() == pytest.approx([30, 70], abs=5)
