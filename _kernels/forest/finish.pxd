from libc.stdint cimport int32_t, int64_t, uint64_t

from .candidates cimport Sampler
from .count cimport CountBuffers
from .levels cimport LevelBuffers
from .route cimport Order
from .sample cimport RowSampler
from .slots cimport Pool
from .types cimport Arena, Batch, Finished, Rules
from .windows cimport WindowBuffers


cdef struct InHand:  # one tree's rows, and what else the choice of its splits depends on
    Batch batch
    Rules rules
    Order order
    const int32_t* columns  # that the tree may use, in rising order, or NULL for all
    Py_ssize_t n_columns
    int64_t clock  # the tree's, before these rows
    double min_weight, min_gain  # of a leaf and of a split: the rules', times the tree's weight


cdef struct Worker:  # one thread's working memory, which may serve any tree
    InHand* hand
    Sampler sampler
    Sampler rest_sampler  # for the columns that are not packed
    RowSampler row_sampler
    CountBuffers counts
    WindowBuffers windows
    LevelBuffers levels
    bint uses_windows
    bint is_constrained
    double leaf_weight  # under constraints: that of the rows which the candidates' counts stand for
    char* record  # the slot of a leaf that is scored on the rows in hand
    double* gain  # by lane


cdef void lay_out_worker(
    Worker* w, Arena* arena, const Batch* batch, const Rules* rules
) noexcept nogil
cdef void start_worker(Worker* w, InHand* hand, uint64_t seed) noexcept nogil
cdef bint finish_in_hand(Worker* w, Finished* leaf) noexcept nogil
cdef bint finish_fertile(Worker* w, Pool* pool, Py_ssize_t node, Finished* leaf) noexcept nogil
