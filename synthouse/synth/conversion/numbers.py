"""The spelling of numbers that are stored as text, such as `$1,234.50`, `1.234,50 €`, `(12.00)` or `36 months`."""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.conversion.spelling import Spelling, concatenate, matches

PARTS = r"^(?P<before>\D*)(?P<digits>\d(?:[\d.,' \x{a0}\x{202f}]*\d)?)(?P<after>\D*)$"
# What may stand around a number: signs, brackets and a currency before it, and also a short unit after it.
BEFORE = r"^[ (+-]*(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3} |(?:kr|Rs|Fr|Rp)\.?)?[ \x{a0}(+-]*$"
AFTER = r"^[\s\x{a0}\x{202f}]*[\pL\p{Sc}%‰°²³/.]{0,12}( \pL{1,8})?[ )-]*$"
NEGATIVE = r"[(-]"
# The separator of thousands and the decimal point. Of those that fit equally well, the first is taken.
SEPARATORS = [("", "."), (",", "."), (".", ","), ("", ","), ("'", ".")]
SEPARATORS += [(space, point) for space in " \u00a0\u202f" for point in ",."]
MAX_DIGITS = 15  # before the decimal point; a float holds no more
MAX_FIXED_DECIMALS = 9


class NumberSpelling(Spelling):
    """Whole numbers are modelled as integers, and others as floats."""

    kind: Literal["number"] = "number"
    positive: tuple[str, str] = ("", "")  # the text before and after a number
    negative: tuple[str, str] = ("-", "")
    thousands: str = ""
    point: str = "."
    decimals: int | None  # None if as many are written as a float needs
    min_decimals: int  # zeros at the end are left out, down to this many decimals
    width: int = 0  # to which the text is filled up on the left, as in a file of fixed columns
    fill: str = " "

    @staticmethod
    def candidates(name: str, texts: pa.Array) -> Iterator["NumberSpelling"]:
        """Yield the spellings that these distinct texts may have, the likeliest first."""
        widths, fill = pc.utf8_length(texts).to_numpy(), "0" if matches(texts, r"^0\d+[.,]\d+$").any() else " "
        is_filled = np.mean(widths == widths.max()) > 0.9 and bool(matches(texts, f"^{fill}{fill}").any())
        width = int(widths.max()) if is_filled else 0
        before, digits, after = pc.extract_regex(pc.utf8_ltrim(texts, " " * bool(width)), PARTS).drop_null().flatten()
        is_number = matches(before, BEFORE) & matches(after, AFTER)
        if not is_number.any():
            return
        affixes, is_negative = concatenate(before, "0", after), matches(before, NEGATIVE) | matches(after, NEGATIVE)
        positive = _commonest(affixes.filter(is_number & ~is_negative)) or _commonest(affixes.filter(is_number))
        positive = re.sub("[()-]", "", positive)
        negative = _commonest(affixes.filter(is_number & is_negative)) or f"-{positive.replace('+', '')}"
        for thousands, point in SEPARATORS:
            if thousands and not matches(digits, re.escape(thousands) if thousands.isascii() else thousands).any():
                continue
            fractions = pc.replace_substring_regex(digits.filter(is_number), f"^[^{point}]*[{point}]?", "")
            fewest, most = np.quantile(pc.utf8_length(fractions), [0.005, 0.995], method="nearest").tolist()
            yield NumberSpelling(
                field=pa.field(name, pa.float64() if most else pa.int64()),
                positive=positive.partition("0")[::2],
                negative=negative.partition("0")[::2],
                thousands=thousands,
                point=point,
                decimals=most if most <= MAX_FIXED_DECIMALS else None,
                min_decimals=fewest,
                width=width,
                fill=fill,
            )

    @property
    def is_bare(self) -> bool:
        """Whether the numbers have no sign of a currency or a percentage. Letters beside them may belong to a code."""
        return not matches(pa.array(["".join(self.positive)]), r"[\p{Sc}%‰°]")[0]

    def parse(self, texts: pa.Array) -> pa.Array:
        before, digits, after = pc.extract_regex(pc.utf8_ltrim(texts, " " * bool(self.width)), PARTS).flatten()
        affixes = pa.array(["0".join(self.positive), "0".join(self.negative)], pa.large_string())
        signs = pa.array([1.0, -1.0]).take(pc.index_in(concatenate(before, "0", after), affixes))
        digits = pc.replace_substring(digits, self.thousands, "") if self.thousands else digits
        is_valid = matches(digits, rf"^\d{{1,{MAX_DIGITS}}}([{self.point}]\d+)?$")
        numbers = values.with_nulls(pc.replace_substring(digits, self.point, "."), ~is_valid).cast(pa.float64())
        numbers = pc.multiply(signs, numbers if self.decimals is None else pc.round(numbers, self.decimals))
        return numbers.cast(self.field.type, safe=False)

    def format(self, array: pa.Array) -> pa.Array:
        numbers = values.to_comparable(array)
        if self.decimals is None:
            digits = pc.replace_substring(pa.array(np.abs(numbers)).cast(pa.string()), ".", self.point)
        else:
            numbers = numbers.round(self.decimals)
            digits = self._digits(np.abs(numbers), self.decimals)
        before, after = (pc.if_else(numbers < 0, *texts) for texts in zip(self.negative, self.positive, strict=True))
        if self.fill == "0":  # zeros go between the sign and the digits
            lengths = pc.utf8_length(concatenate(before, digits, after)).to_numpy()
            digits = concatenate(pc.binary_repeat("0", (self.width - lengths).clip(0)), digits)
        return pc.utf8_lpad(concatenate(before, digits, after), self.width, " ")

    def describe(self) -> str:
        whole = f"#{self.thousands}##0" if self.thousands else "0"
        fraction = "0" * self.min_decimals + "#" * ((self.decimals or self.min_decimals) - self.min_decimals)
        return f"written as {(whole + self.point * bool(fraction) + fraction).join(self.positive)!r}"

    def _digits(self, numbers: np.ndarray, decimals: int) -> pa.Array:
        whole = pa.array(numbers.astype(np.int64)).cast(pa.string())
        if self.thousands:  # groups are counted from the right, and Arrow's patterns cannot look ahead
            grouped = pc.replace_substring_regex(pc.utf8_reverse(whole), r"(\d{3})", rf"\1{self.thousands}")
            whole = pc.utf8_reverse(pc.utf8_rtrim(grouped, self.thousands))
        if not decimals:
            return whole
        fraction = pa.array(np.rint(numbers % 1 * 10**decimals).astype(np.int64)).cast(pa.string())
        fraction = pc.utf8_rpad(pc.utf8_rtrim(pc.utf8_lpad(fraction, decimals, "0"), "0"), self.min_decimals, "0")
        return pc.utf8_rtrim(concatenate(whole, self.point, fraction), self.point)


def _commonest(texts: pa.Array) -> str:
    distinct, counts = pc.value_counts(texts).flatten()
    return distinct[int(np.argmax(counts))].as_py() if len(texts) else ""
