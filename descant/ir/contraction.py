"""Sums of products in numpy."""

from math import prod

import numpy as np

from descant.support.arrays import Array, Shape


def contract(lhs: Array, rhs: Array, domain: Shape, rank: int) -> Array:
    """A sum of products as one matrix product, so that the products are never all in memory."""
    if 0 in domain:
        return np.zeros(domain[:rank], lhs.dtype)
    reduced = list(range(rank, len(domain)))
    varies = [(lhs.shape[axis] != 1, rhs.shape[axis] != 1) for axis in range(rank)]
    batch = [axis for axis in range(rank) if varies[axis] == (True, True)]
    rows = [axis for axis in range(rank) if varies[axis] == (True, False)]
    columns = [axis for axis in range(rank) if varies[axis] == (False, True)]
    neither = [axis for axis in range(rank) if varies[axis] == (False, False)]

    def as_matrices(array: Array, *groups: list[int]) -> Array:
        array = np.broadcast_to(array, (*array.shape[:rank], *domain[rank:]))
        order = [axis for group in groups for axis in group]
        array = array.transpose(order + [axis for axis in range(rank) if axis not in order])
        return array.reshape([prod(domain[axis] for axis in group) for group in groups])

    product = as_matrices(lhs, batch, rows, reduced) @ as_matrices(rhs, batch, reduced, columns)
    order = batch + rows + columns
    product = product.reshape([domain[axis] for axis in order] + [1] * len(neither))
    return np.broadcast_to(product.transpose(np.argsort(order + neither)), domain[:rank])
