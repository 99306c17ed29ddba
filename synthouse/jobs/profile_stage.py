"""The profile stage: finds the table's subjects, decides how each column is modelled, and verifies the rules.

It then compares the new profile with that of the current model, and decides whether to reuse that model.
"""

from synthouse.jobs.passes.profiling import profile_related, profile_stand_ins
from synthouse.jobs.passes.relational.linking import LinkFitter
from synthouse.jobs.passes.relational.sisters import with_sister
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.runs.model_choice import choose_model
from synthouse.synth.errors import NothingCommon, TooSmall
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.privacy.policy import Policy


def profile(attempt: Attempt) -> None:
    run, fitter = attempt.run, LinkFitter(attempt.workers, attempt.run)
    try:
        found = with_sister(attempt.workers, run, profile_related(fitter))
    except (TooSmall, NothingCommon) as error:
        is_small = isinstance(error, TooSmall) or Policy.of(run.settings).is_small(run.spec.source_rows)
        if not (is_small and run.spec.may_be_made_up):
            raise
        found, strata, rows = profile_stand_ins(fitter)
        TrainingSample.of(rows, found, strata, run.spec.model_seed).save(attempt.folder)  # it holds no real row
    found = run.plan.with_stable_keys(found, run.folder.key_shapes)
    choice = choose_model(run, found).replace(is_made_up=found.is_made_up)
    found.write(attempt.folder / "profile.json")
    choice.write(attempt.folder / "choice.json")
    attempt.report(1, 1, f"{f'reusing {choice.model}' if choice.model else 'a model will be trained'}: {choice.reason}")


if __name__ == "__main__":
    run_as_script(profile)
