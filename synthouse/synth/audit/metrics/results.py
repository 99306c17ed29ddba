"""The results of an audit's metrics.

A *figure* is one measured number, with its baseline and its noise. The gate turns figures into checks. The results hold
shares and distances, and no value of the source unless the profile may store it.
"""

from synthouse.synth.storage.documents import Record


class Figure(Record):
    """One measurement of the synthetic rows, with what real rows that nothing was fitted on score in it."""

    name: str  # the name of the check, or of one of the paper's measures
    about: str = ""  # the column, pair or rule that was measured, or else why there is no value
    value: float | None = None  # None if it could not be measured
    real: float | None = None  # the baseline
    excess: float = 0  # by how much the value is worse than honest rows would score
    error: float = 0  # the excess's standard error
    tests: int = 1  # the number of comparisons of which this is the worst

    @property
    def severity(self) -> tuple[float, float]:
        """The key for ranking figures: the excess less three standard errors, and then the value.

        The noise is taken off so that a comparison of few rows does not hide a clear finding.
        """
        return max(0, self.excess - 3 * self.error), self.value or 0


class Chart(Record):
    """Shares of all rows, for drawing. A histogram has a label for each end, and a bar chart has one for each bar."""

    labels: list[str]
    real: list[float]
    synthetic: list[float]


class ColumnComparison(Record):
    """What the report shows of one column."""

    figure: Figure
    histogram: Chart | None
    bars: Chart


class Associations(Record):
    """The association matrices [columns, columns] of the real and of the synthetic rows."""

    columns: list[str]
    real: list[list[float]]
    synthetic: list[list[float]]


class Picture(Record):
    title: str
    note: str  # what the shares are of
    chart: Chart
    is_series: bool = False  # its bins are periods of time, and it is drawn as a histogram


class Retention(Record):
    """The shares [cohorts, periods since the first] of histories that are still active. None is an empty cell."""

    note: str
    cohorts: list[str]
    real: list[list[float | None]]
    synthetic: list[list[float | None]]


class Behaviour(Record):
    pictures: list[Picture] = []  # noqa: RUF012
    retention: Retention | None = None


class Measurements(Record):
    """Everything that one audit measured, for the gate and for the report."""

    rows: dict[str, int]  # how many rows of each table were compared
    checked: list[Figure]  # the figures that the gate judges
    paper: list[Figure] = []  # the CTAB-GAN paper's measures  # noqa: RUF012
    columns: list[ColumnComparison] = []  # noqa: RUF012
    pairs: list[Figure] = []  # the worst pairs of columns  # noqa: RUF012
    associations: Associations | None = None
    distances: Chart | None = None  # the histogram of distances to the nearest training row
    behaviour: Behaviour = Behaviour()
