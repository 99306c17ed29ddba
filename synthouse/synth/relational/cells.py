"""Sorts parents into a few cells, by a tree over their attributes. Parents of one cell have alike children."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.storage.documents import ArrowField, Record

MOST_CELLS = 64
FEWEST_PARENTS = 10  # in a cell
MOST_VALUES, MOST_RUNS = 255, 31  # of one attribute that are asked about


class Question(Record):
    """Whether an attribute is at most a number, or else whether it is one category, which may be null."""

    field: ArrowField
    at_most: float | None = None
    category: str | None = None

    @staticmethod
    def all_about(column: ColumnRelease) -> list["Question"]:
        field, (common, counts) = column.field, column.held_by(FEWEST_PARENTS)
        commonest = common.take(np.argsort(-counts, kind="stable")[:MOST_VALUES])
        questions = [Question(field=field)] * (column.nulls >= FEWEST_PARENTS)
        questions += [Question(field=field, category=each) for each in values.to_json(commonest)]
        if not values.is_number(field.type) or (bins := column.bins()) is None:
            return questions
        runs = np.clip(bins.counts.sum() // FEWEST_PARENTS, 1, MOST_RUNS)
        levels = np.quantile(bins.highs, np.arange(1, runs) / runs, weights=bins.counts, method="inverted_cdf")
        on_line = values.numbers_on_line(np.unique(levels), field.type)
        return questions + [Question(field=field, at_most=level) for level in on_line]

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
    def fit(questions: list[Question], answers: np.ndarray, traits: Floats, policy: Policy) -> "Cells":
        """`answers` [parents, questions]; `traits` [parents, any], standardised, are what the cells should tell."""
        from sklearn.tree import DecisionTreeRegressor  # slow to import, and only fitting needs it

        if not (questions and traits.size):
            return Cells()
        limits = {"max_leaf_nodes": MOST_CELLS, "min_samples_leaf": policy.at_least(FEWEST_PARENTS)}
        tree = DecisionTreeRegressor(random_state=0, **limits).fit(answers, traits).tree_
        # The most that noise gains from a split, in units of the spread among the node's own parents.
        by_chance = 1 + 3 * np.sqrt(2 / traits.shape[1]) + 12 / traits.shape[1]
        squares, forks, cell_of = tree.impurity * tree.n_node_samples, list[Fork](), {0: 0}
        for node in np.flatnonzero(tree.children_left >= 0).tolist():  # a node comes before its children
            no, yes = tree.children_left[node], tree.children_right[node]
            if node in cell_of and squares[node] - squares[no] - squares[yes] > by_chance * tree.impurity[node]:
                forks.append(Fork(cell=cell_of[node], question=questions[tree.feature[node]]))
                cell_of |= {no: cell_of[node], yes: len(forks)}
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
