"""Which stages of a run have finished, and where their results are.

Each attempt at a stage writes to a new folder. On success, a marker file names that folder as the stage's result. A
process that is killed therefore never leaves a partial result. The generate stage also writes a batch of rows, which is
staged next to the target so that publishing need not move it between file systems.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from synthouse.pipeline.runs.failures import Failure, as_full_disk
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.stages import STAGES
from synthouse.pipeline.targets import Target
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath, has_files, remove_tree


class StageMarker(Document):
    attempt: str  # the name of the folder that holds the result
    seconds: float


@dataclass(frozen=True)
class StageState:
    folder: RunFolder
    target: Target
    run_id: str

    def is_marked(self, stage: str) -> bool:
        """Whether the stage once succeeded, even if its result has since been deleted."""
        return self.folder.marker(stage).exists()

    def is_finished(self, stage: str) -> bool:
        """Whether the stage succeeded and its result is still there."""
        if not self.is_marked(stage):
            return False
        written = [self.result(stage), *([self.staged_batch()] if stage == "generate" else [])]
        return stage == "publish" or all(map(has_files, written))

    def result(self, stage: str) -> StoragePath:
        """Return the folder of the stage's successful attempt."""
        if not self.is_marked(stage):
            raise SynthouseError(f"The {stage} stage of {self.folder} has not finished.")
        return self.folder.attempts(stage) / StageMarker.read(self.folder.marker(stage)).attempt

    def staged_batch(self, attempt: StoragePath | None = None) -> StoragePath:
        """Return the folder for the rows of an attempt at the generate stage, by default the successful one."""
        return self.target.staging / f"{self.run_id}-{(attempt or self.result('generate')).name}"

    def seconds(self) -> dict[str, float]:
        """Return how long each successful stage took."""
        return {stage: StageMarker.read(self.folder.marker(stage)).seconds for stage in STAGES if self.is_marked(stage)}

    def failure(self) -> Failure | None:
        """Return the cause, if the latest attempt at any stage failed."""
        return Failure.read(self.folder.failure) if self.folder.failure.exists() else None

    def reset(self, *stages: str) -> None:
        """Make these stages run again."""
        for stage in stages:
            self.folder.marker(stage).unlink(missing_ok=True)

    @contextmanager
    def attempt(self, stage: str) -> Iterator[StoragePath]:
        """Yield a new folder. It becomes the stage's result if the block succeeds, and is deleted otherwise."""
        if stage == "generate":
            self.reset("complete", "audit")  # they were about other files
            self.delete_staged_batches()  # the batch of a killed attempt may be what filled the disk
        attempt, started = self.folder.attempts(stage) / uuid.uuid4().hex[:12], time.monotonic()
        try:
            attempt.mkdir(parents=True)
            yield attempt
            StageMarker(attempt=attempt.name, seconds=time.monotonic() - started).write(self.folder.marker(stage))
        except BaseException as error:
            cause = as_full_disk(error, [self.target.staging, self.folder.path]) or error
            for written in attempt, self.staged_batch(attempt):
                with suppress(OSError):
                    remove_tree(written)
            with suppress(OSError):
                Failure.of(stage, cause).write(self.folder.failure)
            if cause is error:
                raise
            raise cause from None
        self.folder.failure.unlink(missing_ok=True)

    def delete_staged_batches(self) -> None:
        self.target.recover()  # an interrupted swap may still need its staged batch
        for staged in self.target.staging.glob(f"{self.run_id}-*"):
            with suppress(OSError):  # a task that Spark gave up on may still be writing
                remove_tree(staged)
