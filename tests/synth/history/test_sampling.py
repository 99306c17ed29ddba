"""Which rows of a child table are sampled and learned together."""

import numpy as np
import pyarrow as pa

from synthouse.synth.history.sampling import cousin_groups
from synthouse.synth.privacy.subjects import SUBJECT, Subject, row_numbers
from synthouse.synth.relational.link import SIBLINGS

# Two rows of one customer, two orphans with the same key, and two rows whose foreign key is null.
ROWS = pa.record_batch({SUBJECT: [7, 7, 8, 8, None, None], SIBLINGS: [1, 1, None, None, None, None]})


def first_of_group(hashes):
    return (hashes[:, None] == hashes).argmax(1).tolist()


def test_each_row_with_a_null_foreign_key_is_a_subject_of_its_own():
    hashes = Subject(columns=[SUBJECT]).hashes(ROWS, row_numbers(len(ROWS)))
    assert (first_of_group(hashes), hashes.dtype) == ([0, 0, 2, 2, 4, 5], np.uint64)


def test_a_row_without_a_parent_has_no_cousins():
    assert first_of_group(cousin_groups(ROWS, row_numbers(len(ROWS)))) == [0, 0, 2, 3, 4, 5]
