"""Rewrites a query so that each row of its answer also says how many subjects it rests on.

Every row of a source has a *mask* for each kind of subject: a 64-bit number with one bit set, chosen by the hash of its
subject. A join passes on the masks of both sides, and a group combines those of its rows by OR. The number of bits in
an answer's mask is then never more than the number of its subjects, and seldom less while there are few. Unlike
distinct counts, masks pass through nested groups, and cost no shuffle.
"""

from collections.abc import Iterator, Mapping
from itertools import count

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from synthouse.pipeline.sql.outputs import aggregates_in, is_grouped

MASK_BITS = 64


class Uncountable(Exception):
    """The query merges equal rows in a way that a further column would change."""


def mask_name(index: int) -> str:
    """Return the name of the column of a source's view that holds the masks of one kind of subject."""
    return f"[mask {index}]"


def with_masks(tree: exp.Query, kinds: Mapping[str, int]) -> exp.Query:
    """Return a copy of a qualified query with masks as further columns, or raise `Uncountable`.

    `kinds` says how many kinds of subject each table has, by its name in lower case.
    """
    tree = tree.copy()
    root = build_scope(tree)
    assert root is not None
    _Rewriter(kinds).masks_of(root)
    return tree


class _Rewriter:
    def __init__(self, kinds: Mapping[str, int]) -> None:
        self._kinds = kinds
        self._names = (f"[subjects {index}]" for index in count())
        self._added: dict[int, list[str]] = {}  # by the id of a scope's expression, as a WITH clause may be read twice

    def masks_of(self, source: Scope | exp.Table) -> list[str]:
        """Add masks to an inner SELECT unless it has them, and return their names."""
        if isinstance(source, exp.Table):
            return [mask_name(index) for index in range(self._kinds.get(source.name.lower(), 0))]
        query = source.expression
        if id(query) not in self._added:
            if isinstance(query, exp.SetOperation):
                self._added[id(query)] = self._add_to_union(query, source)
            else:
                self._added[id(query)] = self._add_to_select(query, source) if isinstance(query, exp.Select) else []
        return self._added[id(query)]

    def _add_to_union(self, union: exp.SetOperation, scope: Scope) -> list[str]:
        """Each branch gets empty masks in the place of the other's."""
        if not isinstance(union, exp.Union) or union.args.get("distinct"):
            raise Uncountable
        width = len(union.selects)
        left, right = map(self.masks_of, scope.set_operation_scopes)
        for select in _branches(union.left):
            select.set("expressions", [*select.selects, *map(_empty, right)])
        for select in _branches(union.right):
            select.set("expressions", [*select.selects[:width], *map(_empty, left), *select.selects[width:]])
        return left + right

    def _add_to_select(self, select: exp.Select, scope: Scope) -> list[str]:
        joins = select.args.get("joins") or []
        filtering = {join.alias_or_name for join in joins if join.is_semi_or_anti_join}
        masks: list[exp.Expr] = [
            exp.column(name, alias, quoted=True)
            for alias, (_, source) in scope.selected_sources.items()
            if alias not in filtering
            for name in self.masks_of(source)
        ]
        if select.args.get("distinct"):
            if is_grouped(select) or select.find(exp.Window):
                raise Uncountable
            select.set("distinct", None)
            select.set("group", exp.Group(all=True))
        if is_grouped(select):
            conditions = dict.fromkeys(each for column in select.selects for each in _conditions(column))
            masks += [exp.case().when(condition, mask) for mask in masks for condition in conditions]
            masks = [exp.Anonymous(this="bit_or", expressions=[mask]) for mask in masks]
        names = [next(self._names) for _ in masks]
        select.select(
            *(exp.alias_(mask, name, quoted=True) for mask, name in zip(masks, names, strict=True)), copy=False
        )
        return names


def _conditions(column: exp.Expr) -> Iterator[exp.Expr]:
    """Yield for each aggregate which rows add to it. A sum of one rare case rests on fewer subjects than its group."""
    for aggregate in aggregates_in(column):
        conditions = [aggregate.parent.expression.this] if isinstance(aggregate.parent, exp.Filter) else []
        value = aggregate.this.expressions[0] if isinstance(aggregate.this, exp.Distinct) else aggregate.this
        if isinstance(aggregate.parent, exp.WithinGroup):
            value = aggregate.parent.expression.expressions[0].this
        if value is not None and not isinstance(value, exp.Star):
            is_total = isinstance(aggregate, exp.Sum | exp.Avg | exp.CountIf)
            is_number = value.is_type(*exp.DataType.NUMERIC_TYPES, exp.DataType.Type.BOOLEAN)
            as_number = exp.cast(value, exp.DataType.Type.DOUBLE)
            conditions.append(as_number.neq(0) if is_total and is_number else exp.paren(value).is_(exp.null()).not_())
        if conditions:
            yield exp.and_(*conditions)


def _branches(query: exp.Expr) -> Iterator[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        yield from (*_branches(query.left), *_branches(query.right))
    elif isinstance(query, exp.Select):
        yield query


def _empty(name: str) -> exp.Expr:
    return exp.alias_(exp.cast(exp.convert(0), exp.DataType.Type.BIGINT), name, quoted=True)
