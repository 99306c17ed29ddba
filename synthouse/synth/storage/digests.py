"""Short hashes that name things in storage, such as runs."""

import hashlib


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
