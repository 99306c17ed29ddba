"""The paper's association matrix: Pearson's r, Theil's U and the correlation ratio."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import EncodedTable, moments, standardised


def associations(sheet: EncodedTable) -> Floats:
    """Between two categories, cell [i, j] is the share of i's entropy that j explains."""
    categories, measures = np.flatnonzero(sheet.are_categories), np.flatnonzero(~sheet.are_categories)
    scores = standardised(sheet.numbers[measures], moments(sheet.numbers[measures]))
    lengths = np.linalg.norm(scores, axis=1, keepdims=True)
    scores = np.divide(scores, lengths, out=np.zeros_like(scores), where=lengths > 0)
    matrix = np.zeros((len(sheet.axes),) * 2)
    matrix[np.ix_(measures, measures)] = scores @ scores.T

    codes = {place: sheet.codes[place].astype(np.intp) for place in categories}
    for place, own in codes.items():
        sums = csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ scores.T
        between = (sums**2 / np.bincount(own).clip(1)[:, None]).sum(0)
        matrix[place, measures] = matrix[measures, place] = np.sqrt(between)

    entropies = {place: _entropy(own) for place, own in codes.items()}
    widths = {place: own.max() + 1 for place, own in codes.items()}
    for one, other in combinations(categories, 2):
        shared = entropies[one] + entropies[other] - _entropy(codes[one] * widths[other] + codes[other])
        for row, column in (one, other), (other, one):
            matrix[row, column] = shared / entropies[row] if entropies[row] else 0
    np.fill_diagonal(matrix, 1)
    return matrix


def _entropy(codes: Ints) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())
