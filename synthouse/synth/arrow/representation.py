"""Arrow can hold the same values in several ways, as `string`, `large_string` and `string_view` do.

Writers record their choice in a Parquet file, and the files of one table often differ in it.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

PLAINEST = {
    pa.string_view(): pa.string(),
    pa.large_string(): pa.string(),
    pa.binary_view(): pa.binary(),
    pa.large_binary(): pa.binary(),
}


def children_of(type: pa.DataType) -> list[pa.Field]:
    """Return the fields of a struct, the element of a list, or the key and the value of a map."""
    if pa.types.is_map(type):
        return [type.key_field, type.item_field]
    return [type.field(index) for index in range(type.num_fields)]


def with_children(type: pa.DataType, children: list[pa.Field]) -> pa.DataType:
    """Return a nested type of the same kind with other `children_of`."""
    if pa.types.is_struct(type):
        return pa.struct(children)
    if pa.types.is_map(type):
        return pa.map_(*children)
    if pa.types.is_fixed_size_list(type):
        return pa.list_(children[0], type.list_size)
    return (pa.large_list if pa.types.is_large_list(type) else pa.list_)(children[0])


def with_leaves(field: pa.Field, change: Callable[[pa.DataType], pa.DataType]) -> pa.Field:
    """Change each type in a field that is not nested, in the order of the columns of a Parquet file."""
    children = children_of(field.type)
    changed = [with_leaves(child, change) for child in children]
    if children and changed == children:
        return field
    return field.with_type(with_children(field.type, changed) if children else change(field.type))


def plainest(field: pa.Field) -> pa.Field:
    """Return the field in Arrow's plainest representation, as a reader of Parquet alone sees it, with no metadata."""
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    children = [plainest(child) for child in children_of(type)]
    if pa.types.is_struct(type):
        type = pa.struct(children)
    elif pa.types.is_map(type):
        type = pa.map_(children[0].with_name("key"), children[1].with_name("value"))
    elif children:
        type = pa.list_(children[0].with_name("element"))
    elif pa.types.is_timestamp(type) and type.tz:
        type = pa.timestamp(type.unit, "UTC")
    return pa.field(field.name, PLAINEST.get(type, type), field.nullable)


def common_field(*fields: pa.Field) -> pa.Field:
    """Return a field whose type holds the values of all these. Raises Arrow's error if there is no such type."""

    def unified(change: Callable[[pa.Field], pa.Field]) -> pa.Field:
        return pa.unify_schemas([pa.schema([change(each)]) for each in fields], promote_options="permissive").field(0)

    try:
        return unified(lambda each: each.with_type(each.type.value_type) if pa.types.is_dictionary(each.type) else each)
    except pa.ArrowException:
        return unified(plainest)


def cast(array: pa.Array, type: pa.DataType) -> pa.Array:
    return array if array.type == type else _without_list_views(array).cast(type)


def _without_list_views(array: pa.Array) -> pa.Array:
    """Arrow's own cast of a list view loses elements."""
    if "list_view<" not in str(array.type):
        return array
    if pa.types.is_struct(array.type):
        children = [_without_list_views(child) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, array.type.names, mask=array.is_null())
    offsets = np.r_[0, array.value_lengths().fill_null(0).to_numpy().cumsum()]
    return pa.LargeListArray.from_arrays(offsets, _without_list_views(array.flatten()), mask=array.is_null())
