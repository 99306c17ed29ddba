"""Where the tasks of a pass over a table run. `spark.tasks` has the implementation for tables that are not small."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")
Combiner = Callable[[Iterator[Part]], Part]

FAN_IN = 64  # the most parts that one task merges, if they can be merged in rounds


class Workers(ABC):
    """Runs a function on each of some items. The results do not depend on where or in which order that happens."""

    @abstractmethod
    def map_reduce(
        self,
        items: Sequence[Item],
        mapper: Callable[[Item], Iterable[Part]],
        reducer: Callable[[int, Iterator[Part]], Result],
        combiner: Combiner[Part] | None = None,
    ) -> list[Result]:
        """Run `mapper` on each item in a task of its own, and reduce what the tasks yield by position.

        Result k is `reducer(k, parts)`, where `parts` are the k-th values that the mappers yielded. They arrive one at
        a time and in the order of the items. Only the results reach the driver.

        One task reduces all parts of a position, however many cores there are. If `combiner` can merge neighbouring
        parts into one, many tasks first do so. Every mapper must then yield equally many parts.
        """

    @abstractmethod
    def gather(self, items: Sequence[Item], task: Callable[[Item], list[Part]]) -> list[Part]:
        """Run `task` on each item, and concatenate the lists that it returns. They go to the driver."""

    @property
    @abstractmethod
    def are_local(self) -> bool:
        """Whether all tasks run on the driver's machine."""


class ThisProcess(Workers):
    """Runs the tasks one after another. All parts are in memory at once, so it suits small tables only."""

    def map_reduce(
        self,
        items: Sequence[Item],
        mapper: Callable[[Item], Iterable[Part]],
        reducer: Callable[[int, Iterator[Part]], Result],
        combiner: Combiner[Part] | None = None,
    ) -> list[Result]:
        parts: dict[int, list[Part]] = defaultdict(list)
        for item in items:
            for position, part in enumerate(mapper(item)):
                parts[position].append(part)
        for own in parts.values():
            while combiner and len(own) > FAN_IN:  # as on Spark, so that floats are rounded alike
                own[:] = [combiner(iter(own[at : at + FAN_IN])) for at in range(0, len(own), FAN_IN)]
        return [reducer(position, iter(own)) for position, own in parts.items()]

    def gather(self, items: Sequence[Item], task: Callable[[Item], list[Part]]) -> list[Part]:
        return [part for item in items for part in task(item)]

    @property
    def are_local(self) -> bool:
        return True
