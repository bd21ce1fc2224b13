"""A NumPy allocator that keeps large arrays within a budget, and asks Python for the others.

NumPy looks its allocator up in a context variable, so other threads are not affected. An array
remembers the allocator that made it, and may outlive the `with` block.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport (
    PyCapsule_GetContext,
    PyCapsule_GetPointer,
    PyCapsule_New,
    PyCapsule_SetContext,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.string cimport memcpy, strcpy


cdef extern from *:
    """
    #define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
    #define NPY_TARGET_VERSION NPY_1_22_API_VERSION
    #include <numpy/arrayobject.h>
    """
    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* ctx, size_t size) noexcept nogil
        void* (*calloc)(void* ctx, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* ctx, void* data, size_t size) noexcept nogil
        void (*free)(void* ctx, void* data, size_t size) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    int _import_array() except -1
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)


_import_array()

cdef const char* CAPSULE_NAME = "mem_handler"

# Each array's data follows a Header, whose room keeps the alignment of the block.
cdef enum:
    HEADER_BYTES = 64

cdef struct Header:
    size_t size  # of the block, with the header
    PyObject* buffer  # that holds the block, or NULL if it is in ordinary memory

cdef struct Context:
    PyDataMemAllocator ordinary
    size_t min_size
    PyObject* owner  # the Allocator


cdef class Allocator:
    """In a `with` block, arrays of `min_size` bytes or more take `budget` bytes between them.

    For one that would take more, `overflow(size)` gives a writable buffer of zeros, which is
    dropped with the array. If it raises, NumPy raises MemoryError, and `failure` is the cause.
    """

    cdef PyDataMem_Handler handler
    cdef Context context
    cdef object overflow, previous
    cdef size_t budget
    cdef readonly size_t used
    cdef public object failure

    def __init__(self, size_t budget, size_t min_size, overflow):
        self.budget, self.overflow = budget, overflow
        self.context.min_size, self.context.owner = min_size, <PyObject*>self
        strcpy(self.handler.name, "skforest")
        self.handler.version = 1
        self.handler.allocator = PyDataMemAllocator(
            &self.context, allocate, allocate_zeros, reallocate, release
        )

    def __enter__(self):
        if self.previous is not None:
            raise RuntimeError("An Allocator serves one `with` block.")
        self.previous = PyDataMem_GetHandler()
        ordinary = <PyDataMem_Handler*>PyCapsule_GetPointer(self.previous, CAPSULE_NAME)
        self.context.ordinary = ordinary.allocator
        # Arrays keep the capsule alive, and the capsule keeps this object alive.
        capsule = PyCapsule_New(&self.handler, CAPSULE_NAME, drop_owner)
        PyCapsule_SetContext(capsule, <void*>self)
        Py_INCREF(self)
        PyDataMem_SetHandler(capsule)
        return self

    def __exit__(self, *error):
        PyDataMem_SetHandler(self.previous)

    cdef Header* large_block(self, size_t size, bint zeroed) noexcept:
        cdef Header* block
        cdef Py_buffer view
        if size <= self.budget - self.used:
            block = ordinary_block(&self.context, size, zeroed)
            if block:
                self.used += size
            return block
        try:
            buffer = self.overflow(size)
            PyObject_GetBuffer(buffer, &view, PyBUF_WRITABLE)
        except BaseException as error:
            self.failure = error
            return NULL
        block = <Header*>view.buf
        PyBuffer_Release(&view)
        Py_INCREF(buffer)
        block[0] = Header(size, <PyObject*>buffer)
        return block


cdef void drop_owner(object capsule) noexcept:
    Py_XDECREF(<PyObject*>PyCapsule_GetContext(capsule))


cdef Header* ordinary_block(Context* context, size_t size, bint zeroed) noexcept nogil:
    cdef Header* block
    if zeroed:
        block = <Header*>context.ordinary.calloc(context.ordinary.ctx, size, 1)
    else:
        block = <Header*>context.ordinary.malloc(context.ordinary.ctx, size)
    if block:
        block[0] = Header(size, NULL)
    return block


cdef void* new_data(Context* context, size_t size, bint zeroed) noexcept nogil:
    cdef Header* block
    size += HEADER_BYTES
    if size < context.min_size:
        block = ordinary_block(context, size, zeroed)
    else:
        with gil:
            block = (<Allocator>context.owner).large_block(size, zeroed)
    return <char*>block + HEADER_BYTES if block else NULL


cdef void* allocate(void* context, size_t size) noexcept nogil:
    return new_data(<Context*>context, size, False)


cdef void* allocate_zeros(void* context, size_t count, size_t size) noexcept nogil:
    """NumPy has checked that the product does not overflow."""
    return new_data(<Context*>context, count * size, True)


cdef void* reallocate(void* context, void* data, size_t size) noexcept nogil:
    cdef void* moved = allocate(context, size)
    cdef Header* block
    if moved and data:
        block = <Header*>(<char*>data - HEADER_BYTES)
        memcpy(moved, data, min(size, block.size - HEADER_BYTES))
        release(context, data, 0)
    return moved


cdef void release(void* untyped, void* data, size_t unused) noexcept nogil:
    if not data:
        return
    cdef Context* context = <Context*>untyped
    cdef Header* block = <Header*>(<char*>data - HEADER_BYTES)
    cdef Header header = block[0]
    if header.size >= context.min_size:
        with gil:
            if header.buffer:
                Py_XDECREF(header.buffer)
                return
            (<Allocator>context.owner).used -= header.size
    context.ordinary.free(context.ordinary.ctx, block, header.size)
