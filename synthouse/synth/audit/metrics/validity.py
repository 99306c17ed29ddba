"""What must hold in every row: bounds, known categories, unique keys and the rules."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.arrow.nesting import nullable_structs
from synthouse.synth.audit.metrics.noise import rate_against, rows_each
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.columns import Categorical, Key, Numeric
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.profiling.profile import Profile

ROW_CHECKS = ("ranges", "protected_values", "rules")
ANY = None  # in place of a column or rule: the rows that any of them rejects


@dataclass(frozen=True)
class Violations:
    rows: int
    counts: Counter[tuple[str, str | None]]  # by check, and by column or rule
    design_effect: float = 1  # how many rejected rows come together, as those of one subject do

    @staticmethod
    def of(rows: pa.RecordBatch | pa.Table, profile: Profile) -> "Violations":
        counts: Counter[tuple[str, str | None]] = Counter()
        design_effect = 1.0
        for batch in pa.table(rows).to_batches():
            rejected = {check: np.zeros(len(batch), bool) for check in ROW_CHECKS}
            for check, about, wrong in _breaches(batch, profile):
                counts[check, about] += int(np.count_nonzero(wrong))
                rejected[check] |= wrong
            counts.update({(check, ANY): int(np.count_nonzero(wrong)) for check, wrong in rejected.items()})
            if (wrong := np.logical_or.reduce(list(rejected.values()))).any():
                design_effect = max(design_effect, rows_each(profile.policy.subjects_of(batch.filter(wrong))))
        return Violations(len(rows), counts, design_effect)

    def merge(self, other: "Violations") -> "Violations":
        return Violations(
            self.rows + other.rows, self.counts + other.counts, max(self.design_effect, other.design_effect)
        )

    def figures(self, holdout: "Violations", exact: bool) -> Iterator[Figure]:
        """Real rows have rare values too. An `exact` table must have none, and any other no more than they."""
        for check in ROW_CHECKS:
            named = Counter(
                {about: rows for (of, about), rows in self.counts.items() if of == check and about and rows}
            )
            about = ", ".join(name for name, _ in named.most_common(3))
            wrong, real = self.counts[check, ANY], holdout.counts[check, ANY]
            if not holdout.rows:
                share = wrong / self.rows
                yield Figure(name=check, about=about, value=share, excess=share)
                continue
            figure = rate_against(check, about, wrong, self.rows, real, holdout.rows, self.merge(holdout).design_effect)
            yield figure.replace(excess=figure.value, error=0) if exact else figure


def _breaches(batch: pa.RecordBatch, profile: Profile) -> Iterator[tuple[str, str, Flags]]:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    set_by_rule = (
        {name for rule in profile.rules for name in rule.answers_for} | profile.from_parents | profile.joined_columns
    )
    for name, plan in profile.plans.items():
        if isinstance(plan, Numeric) and name not in set_by_rule:
            yield "ranges", name, ~plan.admits(columns[name])
        elif isinstance(plan, Categorical) and name not in set_by_rule:
            yield "protected_values", name, (plan.find(columns[name]) == PROTECTED) & ~values.nulls(columns[name])
    structs = [name for name in nullable_structs(profile.arrow_schema) if name in columns]
    for rule in profile.rules:
        wrong = rule.broken_in(columns)
        for struct in structs:  # a null struct hides what was drawn for its fields
            if any(f"{name}.".startswith(f"{struct}.") for name in rule.reads):
                wrong = wrong & ~values.nulls(columns[struct])
        yield "rules", rule.name, wrong


def unique_keys(profile: Profile) -> list[str]:
    plans = profile.drawn.items()
    keys = [name for name, plan in plans if isinstance(plan, Key) and not plan.repeats and plan.entities is None]
    return [name for name in keys if name not in profile.from_parents]


def key_of(rows: pa.RecordBatch, names: list[str]) -> pa.Array:
    """One value a row, for a key of one column or several. Null if a part of it is."""
    parts = [values.to_plain(rows[name]) for name in names]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "\0")


def into_buckets(keys: pa.ChunkedArray, buckets: int) -> Iterator[pa.Array]:
    """Equal keys fall in the same bucket, so each can be searched for repeats on its own."""
    plain = values.to_plain(keys).drop_null()
    places = hash_values(plain) % np.uint64(buckets) if buckets > 1 else np.zeros(len(plain), np.uint64)
    order = np.argsort(places.astype(np.uint16), kind="stable")
    return map(plain.take, np.split(order, np.searchsorted(places[order], np.arange(1, buckets))))


def count_repeats(bucket: Iterable[pa.Array]) -> int:
    keys = pa.chunked_array(list(bucket))
    return len(keys) - pc.count_distinct(keys).as_py()


def key_figure(repeats: dict[str, int], rows: int) -> Figure:
    share = max(repeats.values()) / rows
    return Figure(name="keys", about=", ".join(filter(repeats.get, repeats)), value=share, real=0, excess=share)
