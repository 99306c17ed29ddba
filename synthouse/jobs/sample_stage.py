"""The sample stage: draws the rows to train on, and the holdout that the audit compares with."""

from synthouse.jobs.passes.relational.linking import LinkFitter
from synthouse.jobs.passes.sampling import draw_sample
from synthouse.jobs.passes.scanning import DatasetScan
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.synth.model.training_sample import SampleRecord, sample_of
from synthouse.synth.relational.settings import with_links
from synthouse.synth.storage.paths import write_parquet


def sample(attempt: Attempt) -> None:
    """If a model is reused, the rows are drawn under that model's profile, and only the audit reads them."""
    run = attempt.run
    profile = run.profile() if run.model.is_new else run.model.card().profile
    source, settings = LinkFitter(attempt.workers, run).joined(profile.links), with_links(run.settings, profile.links)
    scan = DatasetScan.of(attempt.workers, source, settings, profile.conversions, profile.timeline)
    strata, rows, holdout = draw_sample(scan, profile, settings, run.spec.model_seed, attempt.folder / "parts")
    write_parquet(rows, attempt.folder / "sample.parquet")
    write_parquet(holdout, attempt.folder / "holdout.parquet")
    if run.model.is_new:
        sample_of(rows, profile, strata, run.spec.model_seed).save(attempt.folder)
    else:
        SampleRecord(strata=strata).write(attempt.folder / "strata.json")


if __name__ == "__main__":
    run_as_script(sample)
