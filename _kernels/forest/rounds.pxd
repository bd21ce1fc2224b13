from libc.stdint cimport int32_t, uint64_t

from .finish cimport InHand, Worker
from .heap cimport Heap
from .leaves cimport TreeStatistics
from .slots cimport Pool
from .types cimport Arena, Batch, Finished, Visit
from ..common.tree cimport Nodes


cdef struct TreeView:  # a Tree with its Growth and its seed, as kernels see them
    Nodes* nodes
    Pool* pool
    double* impurity  # the weighted mean of its leaves'
    const int32_t* columns  # that it may use, or NULL for all
    Py_ssize_t n_columns
    double smoothing
    uint64_t seed


cdef struct Task:
    Finished leaf
    Finished* plan  # the leaves below it that are finished; `visit` counts from `first_visit`
    Py_ssize_t n_planned
    bint to_the_end  # or else only its children are planned, and they wait for their turn
    int32_t first_visit  # that of its left child, once it is placed


cdef struct Grower:  # the state of a tree while it grows
    const TreeView* tree
    InHand hand
    TreeStatistics stats
    uint64_t seed
    double* bag_weight  # [row], under `bootstrap`
    double* class_factors  # working memory, under `balances_classes`
    Visit* visits  # the leaves that the rows reached, and then every new node
    Heap finished
    Task* tasks  # of this round
    Finished* plans  # theirs, run together
    Py_ssize_t n_visits, n_reached, n_tasks  # the first `n_reached` visits are the old leaves
    bint from_nothing  # the tree is new and has no slots, as in `fit`
    bint out_of_memory


cdef void lay_out_grower(
    Grower* g, Arena* arena, const Batch* batch, Py_ssize_t n_leaves
) noexcept nogil
cdef void begin_tree(Worker* w, Grower* g, const TreeView* tree, const Batch* batch) noexcept nogil
cdef Py_ssize_t list_tasks(Grower* g) noexcept nogil
cdef void plan_task(Worker* w, Grower* g, Task* task) noexcept nogil
cdef void place_tasks(Worker* w, Grower* g) noexcept nogil
cdef void write_plan(Grower* g, const Task* task) noexcept nogil
cdef void end_tree(Worker* w, Grower* g) noexcept nogil
