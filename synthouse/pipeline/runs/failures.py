"""Records why a stage failed, for `synthouse status` and for the Airflow task that started the stage's process."""

import errno
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath

FAILURE_FILE = "failure.json"
FULL_BELOW_BYTES = 2**16


class Failure(Document):
    stage: str
    message: str
    is_final: bool  # a retry would fail in the same way

    @staticmethod
    def of(stage: str, cause: BaseException) -> "Failure":
        # The message of any other error may quote a real value.
        message = str(cause) if isinstance(cause, SynthouseError | OSError) else type(cause).__name__
        return Failure(stage=stage, message=message, is_final=isinstance(cause, SynthouseError))


def as_full_disk(error: BaseException, folders: Iterable[StoragePath]) -> OSError | None:
    """Return a clear error if this one was caused by a full disk under one of these folders, or under Spark.

    Spark and several libraries each report a full disk in their own way, and none says which disk it is.
    """
    if isinstance(error, SynthouseError) or not isinstance(error, Exception):
        return None
    for folder in (each for each in folders if isinstance(each, Path)):
        existing = next(filter(Path.exists, [folder, *folder.parents]))
        if shutil.disk_usage(existing).free < FULL_BELOW_BYTES:
            return OSError(f"No space is left on the disk of {folder}. Free some, and run again.")
    if "No space left on device" in str(error):
        return OSError("No space is left on the disk of the workdir, of the target or of spark.local.dir.")
    return None


@contextmanager
def writing_to(workdir: StoragePath) -> Iterator[None]:
    """Name the workdir in errors. Only a full disk, or an object store's error, is worth a retry."""
    try:
        yield
    except OSError as error:
        fault = OSError if error.errno in (errno.ENOSPC, None) else InputError
        raise fault(f"Cannot write to the workdir {workdir}: {error.strerror or error}.") from None
