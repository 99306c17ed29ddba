"""Runs the tasks of task graphs side by side, each as soon as those before it have ended."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from queue import PriorityQueue

from synthouse.pipeline.task_graph import Task, TaskGraph

STOP = -1  # in a queue, it comes before every task


class Scheduler:
    """The tasks in `aside` run in threads. The others run one at a time in the caller's, which Ctrl-C can interrupt.

    Of the tasks that are ready, the first in the graphs' order goes first, so that tables finish one after another.
    """

    def __init__(self, graphs: Iterable[TaskGraph], aside: Collection[Task], execute: Callable[[Task], None]) -> None:
        self._aside, self._execute = aside, execute
        self._waits_for: dict[Task, int] = {}
        self._downstream: dict[Task, list[Task]] = defaultdict(list)
        self._tolerant: set[Task] = set()
        for graph in graphs:
            self._tolerant |= graph.tolerant
            for task, upstream in graph.upstream.items():
                self._waits_for[task] = len(upstream)
                for before in upstream:
                    self._downstream[before].append(task)
        self._tasks = list(self._waits_for)
        self._positions = {task: position for position, task in enumerate(self._tasks)}
        self._here, self._in_threads = PriorityQueue[int](), PriorityQueue[int]()
        self._errors: dict[Task, Exception] = {}
        self._blocked: set[Task] = set()  # by a failure before them
        self._left, self._lock = len(self._tasks), threading.Lock()

    def run(self, threads: int, cancel: Callable[[], None]) -> dict[Task, Exception]:
        """Run every task that no failure blocks, and return the errors in the graphs' order.

        After an interruption, `cancel` must make the tasks that are running in threads end.
        """
        for task in (each for each in self._tasks if not self._waits_for[each]):
            self._enqueue(task)
        started = [threading.Thread(target=self._work, args=[self._in_threads], daemon=True) for _ in range(threads)]
        try:
            for thread in started:
                thread.start()
            if self._tasks:
                self._work(self._here)
        finally:
            for _ in started:
                self._in_threads.put(STOP)
            if self._left:
                cancel()
            for thread in filter(threading.Thread.is_alive, started):
                thread.join()
        return {task: self._errors[task] for task in self._tasks if task in self._errors}

    def _enqueue(self, task: Task) -> None:
        (self._in_threads if task in self._aside else self._here).put(self._positions[task])

    def _work(self, queue: PriorityQueue[int]) -> None:
        while (position := queue.get()) != STOP:
            task = self._tasks[position]
            try:
                if task not in self._blocked:
                    self._execute(task)
            except Exception as error:
                self._errors[task] = error
            self._end(task)

    def _end(self, task: Task) -> None:
        with self._lock:
            for after in self._downstream[task]:
                if (task in self._errors or task in self._blocked) and after not in self._tolerant:
                    self._blocked.add(after)
                self._waits_for[after] -= 1
                if not self._waits_for[after]:
                    self._enqueue(after)
            self._left -= 1
            if not self._left:
                self._here.put(STOP)
