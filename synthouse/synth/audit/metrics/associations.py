"""The CTAB-GAN paper's association matrix: Pearson's r, Theil's U and the correlation ratio."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import EncodedTable, moments, standardised


def associations(table: EncodedTable) -> Floats:
    """Return the association [columns, columns] of every pair of columns.

    Two numeric columns have Pearson's r, and a numeric and a categorical one have the correlation ratio. Two
    categorical ones have Theil's U: entry [i, j] is the share of i's entropy that j explains.
    """
    categories, numeric = np.flatnonzero(table.are_categories), np.flatnonzero(~table.are_categories)
    scores = standardised(table.numbers[numeric], moments(table.numbers[numeric]))
    lengths = np.linalg.norm(scores, axis=1, keepdims=True)
    scores = np.divide(scores, lengths, out=np.zeros_like(scores), where=lengths > 0)
    matrix = np.zeros((len(table.axes),) * 2)
    matrix[np.ix_(numeric, numeric)] = scores @ scores.T

    codes = {index: table.codes[index].astype(np.intp) for index in categories}
    for index, own in codes.items():
        sums = csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ scores.T
        between = (sums**2 / np.bincount(own).clip(1)[:, None]).sum(0)
        matrix[index, numeric] = matrix[numeric, index] = np.sqrt(between)

    entropies = {index: _entropy(own) for index, own in codes.items()}
    widths = {index: own.max() + 1 for index, own in codes.items()}
    for one, other in combinations(categories, 2):
        shared = entropies[one] + entropies[other] - _entropy(codes[one] * widths[other] + codes[other])
        for row, column in (one, other), (other, one):
            matrix[row, column] = shared / entropies[row] if entropies[row] else 0
    np.fill_diagonal(matrix, 1)
    return matrix


def _entropy(codes: Ints) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())
