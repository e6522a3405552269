"""Operands whose product is exactly on a rounding boundary, or one short of it.

Past a shift of about 35, no search finds such a pair by chance: the wanted product has to be factored.
"""

from functools import cache

import numpy as np

from refmodel.numerics.arrays import Array

SHIFTS = np.arange(2, 63)
_HALVES = np.arange(1, 64, 2)
_LARGEST_PRIME = 4096


@cache
def boundary_pairs(value_limit: int, factor_limit: int, double: bool = False) -> Array:
    """Rows of (shift, value, factor), with a positive factor and a result below 32 in size.

    double: the boundaries are those of DOUBLE_ROUND, which lie 2^30 nearer zero past a shift of 31.
    """
    shift, halves, sign, short = (each.reshape(-1) for each in np.meshgrid(SHIFTS, _HALVES, [1, -1], [0, 1]))
    wanted = halves < np.ldexp(float(value_limit * factor_limit), 1 - shift)
    shift, halves, sign, short = (each[wanted] for each in (shift, halves, sign, short))
    size = (halves << (shift - 1)) - (1 << 30) * (double & (shift > 31)) - sign * short
    small, large = _split(size, min(value_limit, factor_limit))
    value, factor = (small, large) if value_limit < factor_limit else (large, small)
    pairs = np.stack([shift, sign * value, factor], 1)[(large <= max(value_limit, factor_limit)) & (large > 0)]
    pairs.flags.writeable = False
    return np.asarray(pairs)


def _split(products: Array, limit: int) -> tuple[Array, Array]:
    """Move as many small prime factors as `limit` holds into the first of two factors."""
    sieve = np.ones(_LARGEST_PRIME, bool)
    for divisor in range(2, 64):
        sieve[2 * divisor :: divisor] = False
    small, large = np.ones_like(products), products.copy()
    for prime in [*np.flatnonzero(sieve)[:1:-1].tolist(), 7, 5, 3, 3, *[2] * 30]:
        moved = (large % prime == 0) & (small * prime <= limit)
        small[moved] *= prime
        large[moved] //= prime
    return small, large
