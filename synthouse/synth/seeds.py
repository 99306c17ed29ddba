"""Randomness that depends on names and row numbers alone, never on who computes it or in what order."""

import hashlib
import json

import numpy as np

from synthouse.synth.arrays import Floats, Ints

FEISTEL_ROUNDS = 6


def derive(*parts: str | int) -> int:
    """A 63-bit seed of its own for each sequence of parts."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def mix(numbers: Ints, seed: int) -> Ints:
    """The SplitMix64 hash of each number."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(numbers: Ints, seed: int) -> Floats:
    """A fixed draw from [0, 1) for each number."""
    return (mix(numbers, seed) >> np.uint64(11)) * 2.0**-53


def permute(numbers: Ints, size: Ints | int, seed: int) -> Ints:
    """Where a seeded shuffle of range(size) puts each number, without building the shuffle.

    A Feistel network permutes the next power of four. A result beyond `size` goes through it again, and must
    come back: its cycle holds the number that it started from.
    """
    sizes = np.broadcast_to(size, numbers.shape).astype(np.uint64)
    half_bits = ((np.frexp(sizes.astype(np.float64))[1] + 1) // 2).astype(np.uint64)
    placed = numbers.astype(np.uint64)
    pending = np.arange(len(placed))
    while len(pending):
        bits = half_bits[pending]
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = placed[pending] >> bits, placed[pending] & mask
        for turn in range(FEISTEL_ROUNDS):
            left, right = right, left ^ (mix(right, derive(seed, turn)) & mask)
        placed[pending] = (left << bits) | right
        pending = pending[placed[pending] >= sizes[pending]]
    return placed.astype(np.int64)
