"""Values that stand in for a column of which nothing may be stored. They depend only on its name and its type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values

LAST_DAY = 19_737  # 2024-01-15 in days since 1970; stand-in dates lie before it


def stand_in_values(field: pa.Field, numbers: Ints) -> pa.Array:
    """Return a plain value for each of these numbers from 1 up. They differ as far as the type allows."""
    type, plain = values.value_type(field.type), values.plain_type(field.type)
    if type == pa.null():
        return pa.nulls(len(numbers), plain)
    if values.is_text(type):
        return pc.binary_join_element_wise(field.name, pa.array(numbers).cast(pa.string()), " ").cast(plain)
    if type == pa.bool_():
        return pa.array(numbers % 2 == 1)
    if values.is_date(type):
        return pa.array((LAST_DAY - numbers) * values.units_a_day(type))
    if values.is_time(type):
        return pa.array(numbers * {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[type.unit])
    if pa.types.is_decimal(type):
        whole = np.minimum(numbers, 10 ** min(type.precision - type.scale, values.INT64_DIGITS) - 1)
        return values.to_plain(pa.array(whole).cast(pa.string()).cast(type))
    return pa.array(np.minimum(numbers, min(values.max_exact_integer(type) or 0, 2**62))).cast(plain)
