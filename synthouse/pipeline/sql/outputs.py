"""Works out how a query's answers can be compared: which columns name a group, and which may show an error."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope, walk_in_scope

# Every subject of a group adds to these. Any other aggregate, such as a maximum, is one subject's own value.
TOTALS = exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Median, exp.Corr, exp.CovarPop, exp.CovarSamp
SPREADS = exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop
NAVIGATION = exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile, exp.Lag, exp.Lead
LOWEST_QUANTILE = 0.25  # in a small group, one that is nearer to an end is the minimum or the maximum
TableColumn = tuple[str, str]  # both in lower case


@dataclass(frozen=True)
class Outputs:
    """The roles of a query's columns, by their positions."""

    keys: list[int]  # they name a group
    measures: list[int]  # they are aggregates, for which an error may be shown
    has_made_up_keys: bool

    @staticmethod
    def of(tree: exp.Query, made_up: Collection[TableColumn]) -> "Outputs":
        """`tree` must be qualified. `made_up` are the columns in which the twin has none of the source's values."""
        root = build_scope(tree)
        assert root is not None
        positions = range(len(tree.selects))
        aggregates = [at for at in positions if any(_is_aggregated(*each) for each in _definitions(root, at))]
        keys = [at for at in positions if at not in aggregates]
        return Outputs(
            keys=keys,
            measures=[at for at in aggregates if all(_may_show_error(*each) for each in _definitions(root, at))],
            has_made_up_keys=any(_reads(*each, made_up) for at in keys for each in _definitions(root, at)),
        )


def aggregates_in(expression: exp.Expr) -> Iterator[exp.AggFunc]:
    """Yield the aggregates over groups of rows, without window functions and without those of subqueries."""
    for node in walk_in_scope(expression):
        call = node.parent if isinstance(node.parent, exp.Filter) and node.arg_key == "this" else node
        is_windowed = isinstance(call.parent, exp.Window) and call.arg_key == "this"
        if isinstance(node, exp.AggFunc) and not is_windowed and not isinstance(node, exp.Grouping):
            yield node


def is_grouped(select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("having")) or any(aggregates_in(select))


def _definitions(scope: Scope, position: int) -> Iterator[tuple[exp.Expr, Scope]]:
    """Yield the expression of a scope's column. A union has one in each of its branches."""
    for branch in scope.set_operation_scopes:
        yield from _definitions(branch, position)
    if isinstance(scope.expression, exp.Select):
        yield scope.expression.selects[position], scope


def _inputs(expression: exp.Expr, scope: Scope) -> Iterator[tuple[exp.Column, exp.Expr, Scope]]:
    """Yield each column that an expression takes from an inner SELECT, with its definition there."""
    for column in (node for node in walk_in_scope(expression) if isinstance(node, exp.Column)):
        source = scope.sources.get(column.table)
        if isinstance(source, Scope) and isinstance(source.expression, exp.Query):
            for definition in _definitions(source, source.expression.named_selects.index(column.name)):
                yield column, *definition


def _is_aggregated(expression: exp.Expr, scope: Scope) -> bool:
    assert isinstance(scope.expression, exp.Select)
    if is_grouped(scope.expression):
        return bool(any(aggregates_in(expression)) or expression.find(exp.Window))
    return any(_is_aggregated(*definition) for _, *definition in _inputs(expression, scope))  # type: ignore[arg-type]


def _may_show_error(expression: exp.Expr, scope: Scope, is_summed: bool = False) -> bool:
    """Return whether every subject of a group, and nobody else, adds to an expression.

    `is_summed` says that an outer SELECT aggregates it. Only then may it look at neighbouring rows, because the answer
    for a large group would otherwise give away that for a small one beside it.
    """
    if expression.find(exp.Query):
        return False
    if not is_summed and any(window.args.get("order") for window in expression.find_all(exp.Window)):
        return False
    if not all(
        isinstance(each, TOTALS + SPREADS + NAVIGATION) or _is_central(each)
        for each in expression.find_all(exp.AggFunc)
    ):
        return False
    is_summed = is_summed or any(aggregates_in(expression))
    return all(_may_show_error(definition, inner, is_summed) for _, definition, inner in _inputs(expression, scope))


def _is_central(aggregate: exp.AggFunc) -> bool:
    if not isinstance(aggregate, exp.PercentileCont | exp.PercentileDisc):
        return False
    quantile = aggregate.expression or aggregate.this  # the latter with WITHIN GROUP
    return bool(quantile.is_number) and LOWEST_QUANTILE <= float(quantile.name) <= 1 - LOWEST_QUANTILE


def _reads(expression: exp.Expr, scope: Scope, columns: Collection[TableColumn]) -> bool:
    """Return whether an expression shows the values of any of these columns. Counting them does not."""
    counted = {id(column) for count in expression.find_all(exp.Count) for column in count.find_all(exp.Column)}
    for column in (node for node in expression.find_all(exp.Column) if id(node) not in counted):
        source = scope.sources.get(column.table)
        if isinstance(source, exp.Table) and (source.name.lower(), column.name.lower()) in columns:
            return True
    inputs = (each for each in _inputs(expression, scope) if id(each[0]) not in counted)
    return any(_reads(definition, inner, columns) for _, definition, inner in inputs)
