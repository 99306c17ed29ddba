"""The profile stage: finds the table's subjects, decides how each column is modelled, and verifies the rules.

It then compares the new profile with that of the current model, and decides whether to reuse that model.
"""

from synthouse.jobs.passes.profiling import profile_source
from synthouse.jobs.passes.relational.linking import LinkFitter
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.runs.model_choice import choose_model
from synthouse.synth.relational.settings import with_links


def profile(attempt: Attempt) -> None:
    run = attempt.run
    links, source = LinkFitter(attempt.spark(), run).fit()
    found = profile_source(attempt.spark(), source, with_links(run.settings, links)).replace(links=links)
    found = run.plan.with_stable_keys(found, run.folder.key_shapes)
    choice = choose_model(run, found)
    found.write(attempt.folder / "profile.json")
    choice.write(attempt.folder / "choice.json")
    attempt.report(1, 1, f"{f'reusing {choice.model}' if choice.model else 'a model will be trained'}: {choice.reason}")


if __name__ == "__main__":
    run_as_script(profile)
