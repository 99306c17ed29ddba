import pytest

from synthouse import InputError
from synthouse.pipeline.spark import map_reduce


def test_parts_reach_their_reducer_in_the_items_order(spark):
    wholes = map_reduce(spark, "abcde", lambda letter: [letter, letter.upper()], lambda key, parts: (key, *parts))
    assert wholes == [(0, *"abcde"), (1, *"ABCDE")]


def test_an_input_error_in_a_task_reaches_the_driver_as_itself(spark):
    def mapper(item):
        if item == 1:
            raise InputError("the second file is bad")
        return [item]

    with pytest.raises(InputError, match=r"^the second file is bad$"):
        map_reduce(spark, range(3), mapper, lambda _, parts: sum(parts))
