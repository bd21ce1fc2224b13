"""Gradients as integers, whose sums do not depend on threads or shards."""

import math
from dataclasses import dataclass
from typing import Self

# The bits that the least Hessian must keep for a row count to share its integer.
MIN_HESSIAN_BITS = 17
# Kernels turn floats into integers, and sums of packed Hessians back, through the mantissa.
MAX_ROW_BITS = 50
MANTISSA_BITS = 52


@dataclass(frozen=True)
class Layout:
    """See `sums.pxd`. A row's gradient stays below 2**g_bits, and its Hessian 2**h_bits."""

    n_values: int
    full: bool
    width: int
    count_bits: int
    g_bits: int
    h_bits: int

    @classmethod
    def of(cls, n_rows: int, n_values: int, full: bool = False, spread: float = 1.0) -> Self:
        """Packed if that leaves room for Hessians that differ by a factor of `spread`."""
        count_bits = n_rows.bit_length()
        g_bits = min(MAX_ROW_BITS, 62 - count_bits)
        h_bits = min(63 - 2 * count_bits, MANTISSA_BITS - count_bits, MAX_ROW_BITS)
        width = 2 * n_values + full * n_values * (n_values - 1) // 2
        if full or h_bits < MIN_HESSIAN_BITS + math.log2(spread):
            width, count_bits, h_bits = width + 1, 0, g_bits
        return cls(
            n_values, full, 2 if width == 2 else width + -width % 4, count_bits, g_bits, h_bits
        )

    def scales(self, g_peak: float, h_peak: float) -> tuple[float, float]:
        """What to multiply gradients and Hessians by, given the largest of each."""
        return _scale(g_peak, self.g_bits), _scale(h_peak, self.h_bits)


def _scale(peak: float, bits: int) -> float:
    """A power of 2 that only changes when `peak` passes a power of 4, which is seldom."""
    exponent = math.frexp(max(peak, 1e-250))[1] if peak else 0
    return math.ldexp(1.0, bits - exponent - exponent % 2)
