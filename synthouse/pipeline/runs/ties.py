"""Works out which tables of a group must wait when others have failed.

Tables that refer to each other wait for each other. A copy is the exception, because a lookup may connect hundreds of
tables that have nothing else in common. Tables wait for a copy only while it has a new batch, and it waits for them
only if that batch lacks keys which their published rows may hold.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from synthouse.pipeline.runs.run import Run


def waiting_for(
    failed: Iterable[str], runs: Mapping[str, Run], loses_keys: Callable[[Run], bool] = lambda _: False
) -> dict[str, str]:
    """Return the failed tables and all that must wait for them, each with the failed table that it waits for."""
    causes = {name: name for name in failed}
    if not (causes or any(run.spec.failed_children for run in runs.values())):
        return causes
    settled = {name for name, run in runs.items() if run.settings.is_copied and run.is_published}
    lookups = {
        name for name, run in runs.items() if run.settings.is_copied and (name in settled or not loses_keys(run))
    }
    waiters: dict[str, list[str]] = defaultdict(list)
    for name, run in runs.items():
        for parent in {each.table for each in run.spec.references} - settled:
            waiters[parent].append(name)
            waiters[name] += [] if parent in lookups else [parent]
        for child in () if name in lookups else run.spec.failed_children:
            causes.setdefault(name, child)
    named = [name for name, run in runs.items() if run.spec.statements and name not in settled]
    for name, following in zip(named, named[1:] + named[:1], strict=True):
        waiters[name].append(following)
    pending = list(causes)
    while pending:
        name = pending.pop()
        for waiter in waiters[name]:
            if waiter not in causes:
                causes[waiter] = causes[name]
                pending.append(waiter)
    return causes
