"""Checks what must hold in every row: numbers within bounds, known categories, unique keys and the rules."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.arrow.nesting import flat_columns, nullable_structs
from synthouse.synth.audit.metrics.noise import rate_against, rows_per_subject, worst
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.conversion.spelling import Spelling
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.unique_keys import is_fresh

ROW_CHECKS = ("ranges", "protected_values", "rules")
SPELLING = "spelling"
ANY = None  # used instead of a column's or rule's name, to count the rows that break any of them


@dataclass(frozen=True)
class Violations:
    """How many of some rows break each of ROW_CHECKS. The counts of several batches can be merged."""

    rows: int
    counts: Counter[tuple[str, str | None]]  # by check, and by column or rule
    design_effect: float = 1  # how many invalid rows tend to come together, as those of one subject do

    @staticmethod
    def of(rows: pa.RecordBatch | pa.Table, profile: Profile, stored: pa.RecordBatch | None = None) -> "Violations":
        """Check these flat rows against the profile. Their spelling is checked if they are also given as `stored`."""
        counts: Counter[tuple[str, str | None]] = Counter()
        if stored is not None and (spellings := _checked_spellings(profile)):
            columns = flat_columns(stored, profile.conversions.collections)
            counts.update({(SPELLING, name): int(x.misspelled(columns[name]).sum()) for name, x in spellings.items()})
        design_effect = 1.0
        for batch in pa.table(rows).to_batches():
            rejected = {check: np.zeros(len(batch), bool) for check in ROW_CHECKS}
            for check, about, wrong in _violations(batch, profile):
                counts[check, about] += int(np.count_nonzero(wrong))
                rejected[check] |= wrong
            counts.update({(check, ANY): int(np.count_nonzero(wrong)) for check, wrong in rejected.items()})
            if (wrong := np.logical_or.reduce(list(rejected.values()))).any():
                design_effect = max(
                    design_effect, rows_per_subject(profile.policy.main_subject_hashes(batch.filter(wrong)))
                )
        return Violations(len(rows), counts, design_effect)

    def merge(self, other: "Violations") -> "Violations":
        return Violations(
            self.rows + other.rows, self.counts + other.counts, max(self.design_effect, other.design_effect)
        )

    def figures(self, holdout: "Violations", exact: bool) -> Iterator[Figure]:
        """Yield a figure for each of ROW_CHECKS.

        Real rows that the profile has not seen also break some checks, by having rare values. With `exact`, every
        violation counts as excess all the same. Otherwise only the rate above the holdout's does.
        """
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

    def spelling_figures(self, profile: Profile) -> list[Figure]:
        """Return the figure of the column that is misspelled most, if any column has a spelling."""
        figures = []
        for name, spelling in _checked_spellings(profile).items():
            share, real = self.counts[SPELLING, name] / self.rows, spelling.irregular
            figures.append(
                Figure(name=SPELLING, about=name if share else "", value=share, real=real, excess=share - real)
            )
        return [worst(figures)] if figures else []


def _checked_spellings(profile: Profile) -> dict[str, Spelling]:
    """Return the spellings of the dates and numbers that this table's model writes."""
    others = {*profile.joined_columns, *profile.unbounded}
    spellings = profile.conversions.spellings.items()
    return {name: each for name, each in spellings if each.kind != "verbatim" and name not in others}


def _violations(batch: pa.RecordBatch, profile: Profile) -> Iterator[tuple[str, str, Flags]]:
    """Yield each check's name, the column or rule that it is about, and the flags of the rows that break it."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, encoder in profile.encoders.items():
        if isinstance(encoder, Numeric) and name not in profile.unchecked_columns:
            yield "ranges", name, ~encoder.admits(columns[name])
        elif isinstance(encoder, Categorical) and name not in profile.unchecked_columns:
            yield "protected_values", name, (encoder.find(columns[name]) == PROTECTED) & ~values.nulls(columns[name])
    structs = [name for name in nullable_structs(profile.arrow_schema) if name in columns]
    # The elements of a list are moved, replaced or hidden when it is put together.
    for rule in (rule for rule in profile.rules if profile.conversions.parts.isdisjoint(rule.reads)):
        wrong = rule.broken_in(columns)
        for struct in structs:  # a null struct hides what was drawn for its fields
            if any(f"{name}.".startswith(f"{struct}.") for name in rule.reads):
                wrong = wrong & ~values.nulls(columns[struct])
        yield "rules", rule.name, wrong


def unique_keys(profile: Profile) -> list[str]:
    """Return the generated key columns in which no value may repeat."""
    may_repeat = profile.from_parents | profile.overwritten | profile.conversions.parts
    return [name for name, encoder in profile.drawn.items() if is_fresh(encoder) and name not in may_repeat]


def key_of(rows: pa.RecordBatch, names: list[str]) -> pa.Array:
    """Return one value per row for a key of one or several columns. It is null if any part is null."""
    parts = [values.to_plain(rows[name]) for name in names]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "\0")


def into_buckets(keys: pa.ChunkedArray, buckets: int) -> Iterator[pa.Array]:
    """Split the non-null keys by hash. Equal keys share a bucket, so each bucket can be searched for repeats alone."""
    plain = values.to_plain(keys).drop_null()
    bucket_of_key = hash_values(plain) % np.uint64(buckets) if buckets > 1 else np.zeros(len(plain), np.uint64)
    order = np.argsort(bucket_of_key.astype(np.uint16), kind="stable")
    return map(plain.take, np.split(order, np.searchsorted(bucket_of_key[order], np.arange(1, buckets))))


def count_repeats(bucket: Iterable[pa.Array]) -> int:
    """Count the keys in one bucket that repeat an earlier one."""
    keys = pa.chunked_array(list(bucket))
    return len(keys) - pc.count_distinct(keys).as_py()


def key_figure(repeats: dict[str, int], rows: int) -> Figure:
    """Return the `keys` figure, given the number of repeats in each key."""
    share = max(repeats.values()) / rows
    return Figure(name="keys", about=", ".join(filter(repeats.get, repeats)), value=share, real=0, excess=share)
