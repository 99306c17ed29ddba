"""What the assertions and the queries of a table group gave. It is stored, and holds no answer of the source."""

from typing import Literal

from synthouse.synth.storage.documents import Document, Record

StatementOutcome = Literal["passed", "warned", "inconclusive", "refused"]


class AssertionResult(Record):
    name: str
    sql: str
    rows: int | None = None  # how many it returned; None if it was not run

    @property
    def outcome(self) -> StatementOutcome:
        return "inconclusive" if self.rows is None else "refused" if self.rows else "passed"

    def describe(self) -> str:
        if self.rows is None:
            return f"The assertion {self.name} was not run on these rows"
        return (
            f"The assertion {self.name} returned {f'{self.rows:,}' if self.rows else 'no'} row{'s' * (self.rows != 1)}"
        )


class Cell(Record):
    answer: str  # the twin's
    error: int | None = None  # in percent of the source's answer, rounded up and at most 100; None if it is not shown


class QueryResult(Record):
    name: str
    sql: str
    tolerance: float
    level: Literal["warning", "error"]
    method: str = "It was not run on these rows."  # how the answers were compared, or why they were not
    headings: list[str] = []  # noqa: RUF012
    cells: list[list[Cell]] = []  # the first rows of the twin's answer  # noqa: RUF012
    rows: int = 0  # in the twin's answer
    by_rows: bool = False  # only the numbers of rows were compared
    compared: int = 0  # how many groups have an error
    only_in_source: int = 0  # how many groups the twin lacks
    missing: int = 0  # how many of those are large enough to count as an error of 100%
    median_error: int | None = None  # these two are rounded as in `Cell`
    worst_error: int | None = None
    is_beyond: bool = False  # the worst error, before rounding, is beyond the tolerance

    @property
    def outcome(self) -> StatementOutcome:
        if self.is_beyond:
            return "refused" if self.level == "error" else "warned"
        return "inconclusive" if self.worst_error is None else "passed"

    def describe(self) -> str:
        if self.worst_error is None:
            return f"The query {self.name} could not be compared with the source"
        size = "100% or more" if self.worst_error == 100 else f"up to {self.worst_error}%"
        limit = f"{'beyond' if self.is_beyond else 'within'} its tolerance of {100 * self.tolerance:g}%"
        return f"The query {self.name} is off by {size}, which is {limit}"


class SqlResults(Document):
    runs: dict[str, str]  # by table, the id of the run whose rows were read
    inputs: str  # a digest of the statements and of the batches
    assertions: list[AssertionResult]
    queries: list[QueryResult]

    @property
    def refusals(self) -> list[str]:
        """A sentence, without its full stop, for each statement that refuses the batches."""
        statements: list[AssertionResult | QueryResult] = [*self.assertions, *self.queries]
        return [each.describe() for each in statements if each.outcome == "refused"]
