"""What an audit measured. It holds shares and distances, and of values only those that the profile may store."""

from synthouse.synth.storage.documents import Record


class Figure(Record):
    """One measure, beside what real rows score that nothing was fitted on."""

    name: str
    about: str = ""  # a column, a pair or a rule; or why there is no value
    value: float | None = None
    real: float | None = None
    excess: float = 0  # by how much the value is worse than honest rows would score
    error: float = 0  # the excess's standard error
    tests: int = 1  # of how many comparisons it is the worst

    @property
    def gravity(self) -> tuple[float, float]:
        """For ranking: first what noise leaves of the excess, so that a thin comparison does not hide a clear one."""
        return max(0, self.excess - 3 * self.error), self.value or 0


class Chart(Record):
    """Shares of all rows. A histogram has a label for each end, and bars have one each."""

    labels: list[str]
    real: list[float]
    synthetic: list[float]


class ColumnComparison(Record):
    figure: Figure
    histogram: Chart | None
    bars: Chart


class Associations(Record):
    columns: list[str]
    real: list[list[float]]
    synthetic: list[list[float]]


class Measurements(Record):
    rows: dict[str, int]  # how many of each table were compared
    checked: list[Figure]  # for the gate
    paper: list[Figure] = []  # noqa: RUF012
    columns: list[ColumnComparison] = []  # noqa: RUF012
    pairs: list[Figure] = []  # noqa: RUF012
    associations: Associations | None = None
    distances: Chart | None = None  # to the closest sample row
