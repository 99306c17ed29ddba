"""Random numbers that depend only on names and row numbers, never on which task computes them or in what order."""

import hashlib
import json

import numpy as np

from synthouse.synth.arrays import Floats, Ints

FEISTEL_ROUNDS = 6


def derive(*parts: str | int) -> int:
    """Return a 63-bit seed that is a hash of the parts, so that each sequence of parts has a seed of its own."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def mix(numbers: Ints, seed: int) -> Ints:
    """Return the SplitMix64 hash of each number, as uint64."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(numbers: Ints, seed: int) -> Floats:
    """Return a draw from [0, 1) for each number. The same number and seed always give the same draw."""
    return (mix(numbers, seed) >> np.uint64(11)) * 2.0**-53


def permute(numbers: Ints, size: Ints | int, seed: int) -> Ints:
    """Return the position of each number in a seeded shuffle of range(size), without building the shuffle.

    A Feistel network permutes the numbers below the next power of four. A result that is not below `size` goes through
    the network again ("cycle walking"). This ends, because the result's cycle contains the number that it started from.
    """
    sizes = np.broadcast_to(size, numbers.shape).astype(np.uint64)
    half_bits = ((np.frexp(sizes.astype(np.float64))[1] + 1) // 2).astype(np.uint64)
    permuted = numbers.astype(np.uint64)
    pending = np.arange(len(permuted))
    while len(pending):
        bits = half_bits[pending]
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = permuted[pending] >> bits, permuted[pending] & mask
        for round_number in range(FEISTEL_ROUNDS):
            left, right = right, left ^ (mix(right, derive(seed, round_number)) & mask)
        permuted[pending] = (left << bits) | right
        pending = pending[permuted[pending] >= sizes[pending]]
    return permuted.astype(np.int64)
