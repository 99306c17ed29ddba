"""The ids of runs. An id is a hash of all that decides a batch's rows, so the same request finds the same run.

Ids appear in manifests and so travel with the twin. They are salted, because somebody who knows the config could
otherwise try seeds until the id comes out.
"""

import secrets
from typing import Any

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.runs.failures import writing_to
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath

# These settings change no row, so a run that was refused or interrupted keeps its id and its model if they change.
NOT_HASHED: dict[str, Any] = {
    "audit": True,
    "on_schema_change": True,
    "window": {"lag_days", "ready_marker", "on_empty"},
}


class Salt(Document):
    secret: str


def config_hash(seed: int, settings: TableConfig) -> str:
    # Defaults are left out, so that a release that adds a config key does not change every hash.
    return digest(str(seed), settings.model_dump_json(exclude_defaults=True, exclude=NOT_HASHED))


def salted(workdir: StoragePath, table: str, plain: str) -> str:
    """Hash a digest again with the table's secret salt, which is created on first use."""
    path = workdir / table / "salt.json"
    if not path.exists():
        with writing_to(workdir):
            path.parent.mkdir(parents=True, exist_ok=True)
            with hold_lock(path.with_suffix(".lock")):
                if not path.exists():
                    Salt(secret=secrets.token_hex(16)).write(path)
    return digest(Salt.read(path).secret, plain)
