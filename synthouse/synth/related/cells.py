"""Sorts parents into a few cells, by a tree over their attributes. Parents of one cell have alike children."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.stored import ArrowField, Record
from synthouse.synth.summaries import ColumnSummary

MOST_CELLS = 64
FEWEST_PARENTS = 20  # in a cell
MOST_QUESTIONS = 31  # about one attribute


class Question(Record):
    """Whether an attribute is at most a number, or else whether it is one category, which may be null."""

    field: ArrowField
    at_most: float | None = None
    category: str | None = None

    @staticmethod
    def all_about(field: pa.Field, array: pa.Array, summary: ColumnSummary, min_count: int) -> list["Question"]:
        """None holds a value that is too rare to be stored."""
        common, counts = summary.held_by(max(min_count, FEWEST_PARENTS))
        questions = [Question(field=field)] * (summary.nulls >= FEWEST_PARENTS)
        if not values.is_number(field.type):
            commonest = common.take(np.argsort(-counts, kind="stable")[:MOST_QUESTIONS])
            return questions + [Question(field=field, category=each) for each in values.to_json(commonest)]
        numbers = values.on_line(array)
        numbers = np.sort(numbers[np.isfinite(numbers)])
        runs = np.array_split(numbers, np.clip(len(numbers) // max(min_count, FEWEST_PARENTS), 1, MOST_QUESTIONS))
        means = np.unique([(run / len(run)).sum() if run[0] < run[-1] else run[0] for run in runs if len(run)])
        return questions + [Question(field=field, at_most=mean) for mean in means[: len(runs) - 1]]

    def ask(self, array: pa.Array) -> np.ndarray:
        if self.at_most is not None:
            return values.on_line(array) <= self.at_most
        wanted = values.from_json([self.category], self.field.type)
        return pc.is_in(values.to_plain(array), wanted).to_numpy(zero_copy_only=False)


class Fork(Record):
    """Of the parents in `cell`, those that answer yes move to a new one."""

    cell: int
    question: Question


class Cells(Record):
    forks: list[Fork] = []  # noqa: RUF012

    @staticmethod
    def fit(questions: list[Question], answers: np.ndarray, traits: Floats, min_count: int) -> "Cells":
        """`answers` [parents, questions]; `traits` [parents, any], standardised, are what the cells should tell."""
        from sklearn.tree import DecisionTreeRegressor  # slow to import, and only fitting needs it

        if not (questions and traits.size):
            return Cells()
        rows, count = traits.shape
        by_chance = (1 + 3 * np.sqrt(2 / count) + 12 / count) / rows  # the most that noise gains from a split
        limits = {"max_leaf_nodes": MOST_CELLS, "min_samples_leaf": max(min_count, FEWEST_PARENTS)}
        tree = (
            DecisionTreeRegressor(min_impurity_decrease=by_chance, random_state=0, **limits).fit(answers, traits).tree_
        )
        forks, cell_of = list[Fork](), {0: 0}
        for node in np.flatnonzero(tree.children_left >= 0).tolist():  # a node comes before its children
            forks.append(Fork(cell=cell_of[node], question=questions[tree.feature[node]]))
            cell_of |= {tree.children_left[node]: cell_of[node], tree.children_right[node]: len(forks)}
        return Cells(forks=forks)

    @cached_property
    def count(self) -> int:
        return len(self.forks) + 1

    def find(self, parents: pa.RecordBatch) -> Ints:
        cells = np.zeros(len(parents), np.int64)
        for new, fork in enumerate(self.forks, 1):
            rows = np.flatnonzero(cells == fork.cell)
            cells[rows[fork.question.ask(parents[fork.question.field.name].take(rows))]] = new
        return cells
