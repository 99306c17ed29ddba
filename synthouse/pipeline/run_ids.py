"""The ids of runs. They stand in manifests and so travel with the twin, and must not give the seed away."""

import hashlib
import secrets

from synthouse.pipeline.locks import holding
from synthouse.pipeline.runs import writing_to
from synthouse.synth.places import Place
from synthouse.synth.stored import Document


class Salt(Document):
    """Without it, somebody who knows the config could try seeds until a run's id comes out."""

    secret: str


def salted(workdir: Place, table: str, plain: str) -> str:
    """The digest of a run's inputs, as it may be shown outside the workdir."""
    path = workdir / table / "salt.json"
    if not path.exists():
        with writing_to(workdir):
            path.parent.mkdir(parents=True, exist_ok=True)
            with holding(path.with_suffix(".lock")):
                if not path.exists():
                    Salt(secret=secrets.token_hex(16)).write(path)
    return digest(Salt.read(path).secret, plain)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
