"""The ids of runs. They stand in manifests and so travel with the twin, and must not give the seed away."""

import hashlib
import secrets

from synthouse.pipeline.runs.run import writing_to
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath


class Salt(Document):
    """Without it, somebody who knows the config could try seeds until a run's id comes out."""

    secret: str


def salted(workdir: StoragePath, table: str, plain: str) -> str:
    """The digest of a run's inputs, as it may be shown outside the workdir."""
    path = workdir / table / "salt.json"
    if not path.exists():
        with writing_to(workdir):
            path.parent.mkdir(parents=True, exist_ok=True)
            with hold_lock(path.with_suffix(".lock")):
                if not path.exists():
                    Salt(secret=secrets.token_hex(16)).write(path)
    return digest(Salt.read(path).secret, plain)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
