"""Runs in a child, which dies by SIGKILL just before its nth change to a file system."""

import os
import signal
import sys
from itertools import count

from synthouse.jobs.display import Display
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.stage import run_stage
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.targets import folder as swapping

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "ctypes.dlsym"}  # the last precedes a swap


def die_at(step, action, folder, atomic):
    taken, run = count(), Run(folder)

    def hook(event, arguments):
        is_write = event == "open" and arguments[2] & os.O_CREAT
        if (event in CHANGES or is_write) and next(taken) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    if not atomic:
        swapping._exchange = lambda *_: False  # as on NFS
    sys.addaudithook(hook)
    if action == "publish":
        run_stage(publish, run, None, Display())
    else:
        run.target.roll_back()
