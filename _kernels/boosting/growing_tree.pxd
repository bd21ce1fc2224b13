# A boosted tree while it grows: its nodes, their sums, and the slots of their histograms.
#
# A leaf is *waiting* until it is searched, and *ripe* if that found a split. Its value is what it
# should add to the raw scores of its rows; what has been added so far is *applied*.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .feature_draws cimport Path
from .newton cimport Leaf, Newton
from .small_leaves cimport SmallLeaves
from .split_finder cimport LeafSearch, SplitFinder
from .splitting cimport Cut


cdef struct Node:
    int32_t left, depth
    int32_t slot  # of its histogram, or -1
    int32_t number  # in the finished tree
    bint pruned, cut_away  # its own split is undone; or one above it
    int64_t count
    double lower, upper  # bounds on its value
    double worth  # the gain of its split, and of those below that are kept
    Cut cut
    Py_ssize_t mask  # where that cut's starts in `masks`


cdef struct Units:  # of one kind of integer sums
    Newton* newton
    double step, gain  # what turns its steps and gains into plain ones


cdef class GrowingTree:
    cdef SplitFinder finder
    cdef Units searched, exact  # the sums in histograms; and by leaf, where those are coarse
    cdef Newton exact_newton
    cdef Py_ssize_t width, n_outputs, max_depth, max_leaves, small_rows
    cdef bint by_layer
    cdef bint counts_afresh  # whether a layer is counted in its drawn features, and not subtracted
    cdef double learning_rate, max_step
    cdef const double[::1] step_scales  # [output]
    cdef uint64_t key

    cdef Node* nodes
    cdef Path* paths
    cdef int64_t* sums  # [node]: its own, and then its left child's
    cdef int64_t* exact_sums  # [node][output][g, h]
    cdef double* values  # [node]: its value, and then what is applied
    cdef int32_t* ripe
    cdef LeafSearch* jobs  # the waiting leaves; the batch is from `n_done` to `n_begun`
    cdef Leaf* leaves
    cdef Py_ssize_t n_nodes, capacity, n_ripe, n_jobs, n_begun, n_done
    cdef Py_ssize_t first_new  # the first node that the last `split` made
    cdef uint8_t[::1] masks  # for each cut, 1 for the bins of its feature that go left
    cdef Py_ssize_t n_mask_bytes

    cdef int64_t[:, :, ::1] pool  # [slot][bin][width]
    cdef int32_t[::1] free_slots
    cdef Py_ssize_t n_free
    cdef Py_ssize_t n_kept, max_kept  # slots that hold the histogram of a ripe leaf

    # What the rows are told. Each is valid until it is next written.
    cdef int32_t[::1] listed_nodes, listed_slots
    cdef int32_t[:, ::1] splits
    cdef double[:, ::1] steps

    cdef int make_room(self, Py_ssize_t n) except -1
    cdef void plant(self, uint64_t key, Py_ssize_t n_rows, Py_ssize_t small_rows) noexcept
    cdef void wait(self, Py_ssize_t node, bint derived, bint wanted) noexcept
    cdef void release(self, Node* node) noexcept
    cdef Py_ssize_t next_batch(self) noexcept
    cdef Leaf leaf_of(self, Py_ssize_t node, const Units* units) noexcept
    cdef double take_step(self, Py_ssize_t node, const Units* units, const int64_t* sums) noexcept
    cdef void take_sums(self, Py_ssize_t node) noexcept
    cdef int keep_mask(self, Node* node, const uint8_t* mask) except -1
    cdef int search(self, SmallLeaves small, int n_threads) except -1
    cdef Py_ssize_t choose(self) noexcept
    cdef void make_children(self, Py_ssize_t parent) noexcept
    cdef void await_children(self, Node* parent, bint growing) noexcept
    cdef Py_ssize_t split(self) except -1
    cdef const uint8_t[::1] masks_of_splits(self, Py_ssize_t n)
    cdef int32_t[::1] leaves_from(self, Py_ssize_t start, bint after_pruning)
    cdef void take_exact_sums(
        self, const int32_t[::1] leaves, const int64_t[:, ::1] sums, bint upwards
    ) noexcept
    cdef double[:, ::1] apply(self, const int32_t[::1] leaves)
    cdef void prune(self) noexcept

    cdef inline int64_t* sums_of(self, Py_ssize_t node) noexcept:
        return self.sums + 2 * node * self.width

    cdef inline double* value(self, Py_ssize_t node) noexcept:
        return self.values + 2 * node * self.n_outputs

    cdef inline double* applied(self, Py_ssize_t node) noexcept:
        return self.values + (2 * node + 1) * self.n_outputs

    cdef inline bint is_leaf(self, Py_ssize_t node) noexcept:
        return self.nodes[node].pruned or not self.nodes[node].left
