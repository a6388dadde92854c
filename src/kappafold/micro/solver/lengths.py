"""How to transform an axis of a given length, and what that costs. The costs are measured nanoseconds a point."""

from functools import lru_cache

LARGEST_RADIX = 199


def radices(length: int) -> list[int]:
    """The factors of a transform's stages. Only the last may exceed `LARGEST_RADIX`."""
    found: list[int] = []
    for radix in (4, 2, *range(3, LARGEST_RADIX + 1, 2)):
        while length % radix == 0:
            found, length = [*found, radix], length // radix
    return found + [length] * (length > 1)


@lru_cache(maxsize=256)
def cheapest_length(n: int) -> tuple[float, int]:
    """The cost of n points, and the length to transform: n itself, or that of a convolution by Bluestein's method."""
    padded = [odd << (-(-(2 * n - 1) // odd) - 1).bit_length() for odd in (1, 3, 5, 7, 9, 13, 15, 25, 35, 45)]
    ways = [(length / n * (2 * _stages(length) + 0.1), length) for length in padded]
    direct = [(_stages(n), n)] if max(radices(n), default=1) <= LARGEST_RADIX else []
    return min(direct + ways)


def _stages(length: int) -> float:
    return sum(0.1 + 0.015 * radix * (radix % 2) for radix in radices(length))
