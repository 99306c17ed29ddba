"""The *grain* of a column: the grid that all of its numbers lie on, such as whole numbers, cents or whole hours."""

import math

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats
from synthouse.synth.arrow import values
from synthouse.synth.seeds import uniform
from synthouse.synth.storage.documents import Record

MAX_DECIMALS = 8
EXACT_IN_FLOAT = 2.0**53  # a float64 holds every integer up to here


class Grain(Record):
    """A grid on which every number is a multiple of step / 10**decimals.

    A column that holds only zeros has step 0, which merges with any other grain without changing its step.
    """

    step: int = 0
    decimals: int = 0

    @property
    def size(self) -> float:
        """The distance between two neighbouring points of the grid."""
        return float(max(self.step, 1) / 10**self.decimals)

    def merge(self, other: "Grain") -> "Grain":
        """Return the coarsest grain that contains both grids."""
        decimals = max(self.decimals, other.decimals)
        steps = (grain.step * 10 ** (decimals - grain.decimals) for grain in (self, other))
        return Grain(step=math.gcd(*steps), decimals=decimals)

    def count(self, numbers: Floats) -> Floats:
        """Return each number divided by `size`, rounded to a whole number."""
        return np.rint(numbers / self.size)

    def snap(self, numbers: Floats) -> Floats:
        """Round each number to the nearest point of the grid."""
        # Dividing last gives the float that the decimal would parse to.
        return self.count(numbers) * max(self.step, 1) / 10**self.decimals + 0.0


def find_grain(plain: pa.Array, type: pa.DataType) -> Grain | None:
    """Return the coarsest grain of some plain, non-null numbers from a column of `type`, or None if they have none."""
    if pa.types.is_integer(plain.type):
        return Grain(step=abs(int(np.gcd.reduce(plain.to_numpy()))))
    numbers = values.to_numbers(plain)
    numbers = numbers[np.isfinite(numbers)]
    precision = type.to_pandas_dtype() if pa.types.is_floating(type) else np.float64
    for decimals in range(MAX_DECIMALS + 1):
        if np.abs(numbers).max(initial=0) >= EXACT_IN_FLOAT / 10**decimals:
            break
        scaled = np.rint(numbers * 10**decimals)
        if np.array_equal((scaled / 10**decimals).astype(precision), numbers):
            return Grain(step=int(np.gcd.reduce(scaled.astype(np.int64))), decimals=decimals)
    return None


def numbers_to_plain(numbers: Floats, grain: Grain | None, plain: pa.DataType) -> pa.Array:
    """Convert floats to the plain type `plain`, rounded to the grain if there is one."""
    if grain and pa.types.is_integer(plain):
        integers = plain.to_pandas_dtype()
        counts = np.minimum(grain.count(numbers), np.nextafter(np.iinfo(integers).max, 0))
        # Multiply as integers, because a float cannot hold a timestamp of whole seconds exactly in nanoseconds.
        return pa.array(counts.astype(integers) * np.uint64(max(grain.step, 1)).astype(integers))
    snapped = grain.snap(numbers) if grain else numbers
    if not pa.types.is_decimal(plain):
        return pa.array(snapped, pa.float64())
    largest = np.nextafter(float(10 ** (plain.precision - plain.scale)), 0)
    # Cast through text, so that 19.99 stays 19.99 however many decimals the type has.
    return pa.array(snapped.clip(-largest, largest), pa.float64()).cast(pa.string()).cast(plain, safe=False)


def with_last_digits(plain: pa.Array, numbers: Floats, rows: Flags, grain: Grain, noise: Floats) -> pa.Array:
    """Randomise the last digits of integers that were computed as floats, which skip integers beyond 2**53.

    `plain` holds the integers and `numbers` the floats that they came from. Where `rows` is true, each integer moves to
    one of the grid points that round to its float. A hash of the row's `noise` chooses which.
    """
    if np.abs(numbers).max(initial=0) < EXACT_IN_FLOAT * grain.size:
        return plain
    integers = plain.to_numpy()
    skipped = np.where(rows, np.spacing(np.abs(numbers)) // grain.size, 0)
    steps = ((uniform(noise.astype(np.float64).view(np.uint64), 0) - 0.5) * skipped).round().astype(np.int64)
    return pa.array(integers + (steps * max(grain.step, 1)).astype(integers.dtype))
