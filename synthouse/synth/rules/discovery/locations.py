"""Searches the discovery sample for pairs of a latitude and a longitude."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.privacy.recognition import words_of
from synthouse.synth.rules.base import Columns, Encoders
from synthouse.synth.rules.locations import MAX_DEPTH, Location, centres_of
from synthouse.synth.summaries.discovery_sample import factorize, factorize_pairs

LATITUDE = r"\b(lat|latitud[eoi]?\w*|breite\w*)\b"
LONGITUDE = r"\b(lon|lng|long|longitud[eoi]?\w*|laenge\w*|lange\w*)\b"
MAX_COMMON_SHARE = 0.9  # if more rows lie at points that may be stored, such as stations, these are combinations
MAX_SAMPLED_CELLS = 20_000  # among the smallest, so that the whole table's can still be counted
CLUSTER_ROWS = 5000
MAX_UNNAMED_STEP = 1e-4  # columns without telling names must be at least this precise
MAX_OCCUPANCY = 0.6  # and must fill at most this share of the cells that they would fill if they were independent


def find_locations(columns: Columns, encoders: Encoders, likely_allowed: Callable[[Ints], Flags]) -> Iterator[Location]:
    """Yield a rule for each pair that is named as coordinates, and for neighbours whose points cluster as places do."""
    degrees = {name: each for name in columns if (each := _degrees(name, columns, encoders)) is not None}
    rest = {name: re.sub(f"{LATITUDE}|{LONGITUDE}", "", words_of(name)) + re.sub(r"\D", "", name) for name in degrees}
    latitudes, longitudes = ([x for x in degrees if re.search(each, words_of(x))] for each in (LATITUDE, LONGITUDE))
    named = [(one, other) for one in latitudes for other in longitudes if one != other and rest[one] == rest[other]]
    taken: set[str] = set()
    for pair in (*named, *(pair for pair in pairwise(columns) if set(pair) <= degrees.keys())):
        points = np.column_stack([degrees[name] for name in pair])
        points = points[~np.isnan(points).any(1)]
        if not taken.isdisjoint(pair) or not len(points) or np.abs(points).max(0).min() > 90:
            continue
        if pair in named or _look_like_places(points, [encoders[name] for name in pair]):
            taken.update(pair)
            codes = factorize_pairs(*(factorize(columns[name]) for name in pair))
            if likely_allowed(codes)[codes][~np.isnan(degrees[pair[0]])].mean() <= MAX_COMMON_SHARE:
                depth = next(x for x in range(MAX_DEPTH, 0, -1) if _cells(points, x) <= MAX_SAMPLED_CELLS)
                yield Location(latitude=pair[0], longitude=pair[1], depth=depth)


def _degrees(name: str, columns: Columns, encoders: Encoders) -> Floats | None:
    """Return a column's ordinary values, with NaN for the others, or None if they cannot be degrees."""
    encoder, type = encoders[name], columns[name].type
    if not isinstance(encoder, Numeric) or values.is_time(type) or _step(encoder) > 0.01:
        return None
    if np.abs(encoder.ordinary_range).max() * values.real_unit(type) >= 360:
        return None
    return np.where(encoder.ordinary(columns[name]), values.to_comparable(columns[name]), np.nan)


def _step(encoder: AnyColumn) -> float:
    assert isinstance(encoder, Numeric)
    return encoder.grain.size * values.real_unit(encoder.field.type) if encoder.grain else 0


def _look_like_places(points: Floats, encoders: list[AnyColumn]) -> bool:
    """Return whether precise points lie away from both axes, and in clusters that no correlation explains."""
    lower, middle, upper = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
    if max(map(_step, encoders)) > MAX_UNNAMED_STEP or (np.abs(middle) < np.maximum(upper - lower, 1)).any():
        return False
    if len(points) < 500 or not (upper > lower).all() or abs(np.asarray(np.corrcoef(points.T))[0, 1]) > 0.7:
        return False
    points = points[:CLUSTER_ROWS]
    shuffled = np.c_[points[:, 0], np.roll(points[:, 1], 1)]
    depth = next((each for each in range(MAX_DEPTH) if _cells(shuffled, each) > len(points) / 10), MAX_DEPTH)
    return _cells(points, depth) < MAX_OCCUPANCY * _cells(shuffled, depth)


def _cells(points: Floats, depth: int) -> int:
    """Count the cells of this depth that hold points."""
    return len(np.unique(centres_of(points, depth) @ np.array([1, 1j])))
