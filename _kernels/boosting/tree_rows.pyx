"""What a growing tree asks of its rows. The stub, tree_rows.pyi, explains each method."""

from ..common.views cimport first, first_2d
from ..data.binning cimport BinnedTable
from .losses cimport Objective
from .partition cimport Split
from .quantiles cimport residual_quantiles


cdef class TreeRows:
    """Subclassed in Python for rows that are elsewhere."""

    cpdef Measures gradients(self, Py_ssize_t output, bint anew, uint64_t key):
        raise NotImplementedError

    cpdef quantise(self, double g_scale, double h_scale, bint is_narrow, uint64_t key):
        raise NotImplementedError

    cpdef histograms(
        self, const int32_t[::1] nodes, int64_t[:, :, ::1] out, const int32_t[::1] slots
    ):
        raise NotImplementedError

    cpdef split(self, const int32_t[:, ::1] splits, const uint8_t[::1] masks):
        raise NotImplementedError

    cpdef leaf_sums(self, const int32_t[::1] leaves, double g_scale, double h_scale):
        raise NotImplementedError

    cpdef weigh(self, const int32_t[::1] nodes):
        raise NotImplementedError

    cpdef quantiles(self, const int32_t[::1] nodes, Py_ssize_t output, const double[::1] shares):
        raise NotImplementedError

    cpdef add(self, const int32_t[::1] leaves, const double[:, ::1] steps, Py_ssize_t output):
        raise NotImplementedError


cdef class LocalRows(TreeRows):
    """Rows in this process. `raw` (IN, OUT) is the array that `objective` reads.

    `units` is the rows' weights as integers, or one integer for them all.
    """

    def __init__(
        self, BinnedTable table, Objective objective, y, raw, weight, units, layout,
        Py_ssize_t first_row, int max_threads,
    ):
        self.y, self.raw, self.max_threads = y, raw, max_threads
        self.units, self.unit = (None, units) if isinstance(units, int) else (units, 1)
        self.partition = Partition(table)
        self.derivatives = Gradients(objective, layout, weight, first_row)
        self.counter = Histograms(self.partition, self.derivatives, max_threads)
        self.small = SmallLeaves(self.partition, self.derivatives)

    def plant(self, const uint8_t[::1] held_out, double share, uint64_t key, int n_threads):
        """Begin a tree, and work on it with so many threads."""
        n_threads = min(n_threads, self.max_threads)
        self.partition.reset(first(held_out), share, key, self.derivatives.first_row, n_threads)

    cpdef Measures gradients(self, Py_ssize_t output, bint anew, uint64_t key):
        return self.derivatives.derive(output, anew, key, self.partition.n_threads)

    cpdef quantise(self, double g_scale, double h_scale, bint is_narrow, uint64_t key):
        self.derivatives.quantise(g_scale, h_scale, is_narrow, key, self.partition.n_threads)

    cpdef histograms(
        self, const int32_t[::1] nodes, int64_t[:, :, ::1] out, const int32_t[::1] slots
    ):
        with nogil:
            self.counter.count(first(nodes), first(slots), nodes.shape[0], &out[0, 0, 0])
        self.counter.drawn = NULL

    cpdef split(self, const int32_t[:, ::1] splits, const uint8_t[::1] masks):
        self.partition.split(<const Split*>first_2d(splits), splits.shape[0], first(masks))

    cpdef leaf_sums(self, const int32_t[::1] leaves, double g_scale, double h_scale):
        return self.derivatives.leaf_sums(self.partition, leaves, g_scale, h_scale)

    cpdef weigh(self, const int32_t[::1] nodes):
        return self.partition.weigh(nodes, self.units) * self.unit

    cpdef quantiles(self, const int32_t[::1] nodes, Py_ssize_t output, const double[::1] shares):
        cdef const double[::1] y = self.y[output % self.y.shape[0]]
        return residual_quantiles(self.partition, nodes, y, self.raw[output], self.units, shares)

    cpdef add(self, const int32_t[::1] leaves, const double[:, ::1] steps, Py_ssize_t output):
        self.partition.add(leaves, steps, self.raw[output:])
