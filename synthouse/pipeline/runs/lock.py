"""The lock of a run. It is held for one stage at a time, so two processes that start the same run share its work."""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from synthouse.pipeline.runs.folder import RunFolder
from synthouse.synth.storage.locks import hold_lock, is_locked


@dataclass(frozen=True)
class RunLock:
    folder: RunFolder
    table: str

    def hold(self) -> AbstractContextManager[object]:
        message = f"{self.table}: waiting for another process that works on {self.folder}"
        return hold_lock(self.folder.lock, on_wait=partial(print, message, file=sys.stderr))

    @property
    def is_held(self) -> bool:
        return is_locked(self.folder.lock)
