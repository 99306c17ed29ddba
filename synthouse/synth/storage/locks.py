"""Locks that are released when their holder dies: a file lock on a disk, and a lease in an object store."""

import logging
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pyarrow import fs

from synthouse.synth.storage.paths import ObjectPath, StoragePath, filesystem_of

log = logging.getLogger(__name__)

RENEW_SECONDS, LEASE_SECONDS = 10, 90


class LeaseLock:
    """A lock made of claim files in a folder of an object store.

    Each contender writes a claim and then lists the folder. Of two contenders, the later one is sure to see the other's
    claim, and withdraws. The holder rewrites its claim regularly, and a claim that is not renewed expires. Claims are
    dated by the store's clock, so the machines' clocks need not agree.
    """

    def __init__(self, folder: ObjectPath) -> None:
        self._folder, self._claim = folder, folder / uuid.uuid4().hex
        self._claimed_at, self._released = 0.0, threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def acquire(self, blocking: bool = True) -> None:
        try:
            while not self._is_alone():
                if not blocking:
                    raise Timeout(str(self._folder))
                self._claim.unlink()
                time.sleep(random.uniform(0, RENEW_SECONDS / 2))
        except BaseException:
            self._withdraw()
            raise
        self._renewer.start()

    def check(self) -> None:
        """Raise if the lease may have ended, so that another process may hold the lock by now."""
        if self._has_lapsed:
            raise OSError(f"The lock {self._folder} could not be renewed for {LEASE_SECONDS} s. Run again.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        self._withdraw()

    @property
    def _has_lapsed(self) -> bool:
        return time.monotonic() - self._claimed_at > LEASE_SECONDS - RENEW_SECONDS

    def _withdraw(self) -> None:
        with suppress(OSError):  # a claim that stays behind expires
            self._claim.unlink()

    def _write_claim(self) -> None:
        sent_at = time.monotonic()
        self._claim.write_bytes(b"claim")
        self._claimed_at = sent_at

    def _is_alone(self) -> bool:
        self._write_claim()
        system, path = filesystem_of(self._folder)
        claims = {each.base_name: each.mtime.timestamp() for each in system.get_file_info(fs.FileSelector(path))}
        now = claims.pop(self._claim.name)
        dead = [name for name, renewed in claims.items() if now - renewed > LEASE_SECONDS]
        for name in dead:
            (self._folder / name).unlink()
        return len(dead) == len(claims)

    def _renew(self) -> None:
        while not (self._released.wait(RENEW_SECONDS) or self._has_lapsed):
            try:
                self._write_claim()
            except OSError as error:  # there are several more tries before the lease ends
                log.warning("The lock %s could not be renewed: %s", self._folder, error)


def _lock(where: StoragePath) -> FileLock | LeaseLock:
    return FileLock(where) if isinstance(where, Path) else LeaseLock(where)


@contextmanager
def hold_lock(where: StoragePath, on_wait: Callable[[], None] = lambda: None) -> Iterator[Callable[[], None]]:
    """Hold the lock for a block. If another process has it, call `on_wait` and then wait.

    It yields a function that raises if the lock has been lost, which is also called when the block ends.
    """
    lock = _lock(where)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    check = lock.check if isinstance(lock, LeaseLock) else lambda: None
    try:
        yield check
        check()
    finally:
        lock.release()


def is_locked(where: StoragePath) -> bool:
    lock = _lock(where)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return True
    lock.release()
    return False
