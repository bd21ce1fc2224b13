"""Arrays in temporary files, for rows that do not fit in memory.

The files are `tempfile.TemporaryFile`s, which the system deletes when the last handle closes,
even if the process is killed. A mapped file takes only memory that the system can take back.
"""

import mmap
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np

from skforest._kernels.common.allocator import Allocator

# Smaller arrays always stay in memory. Each mapped one costs a file handle and some system calls.
MIN_MAPPED_BYTES = 2**20
BYTES_PER_WRITE = 2**22


@contextmanager
def spilling(budget: int) -> Iterator[None]:
    """In this block and thread, NumPy's arrays go to files once they take `budget` bytes."""
    allocator = Allocator(budget, MIN_MAPPED_BYTES, _mapped_zeros)
    handled = sys.exception()  # by the caller, whose frames are left alone
    try:
        with allocator:
            yield
    except BaseException as error:
        # A traceback that is kept, as a notebook keeps the last, would keep the files too.
        earlier: BaseException | None = error
        while earlier is not None and earlier is not handled:
            traceback.clear_frames(earlier.__traceback__)
            earlier = earlier.__context__
        if isinstance(error, MemoryError) and allocator.failure is not None:
            raise allocator.failure from None
        raise
    finally:
        allocator.failure = None


def _mapped_zeros(size: int) -> mmap.mmap:
    zeros = memoryview(bytes(min(size, BYTES_PER_WRITE)))
    with _writing(), tempfile.TemporaryFile() as file:
        # Written out, since a full disk would otherwise kill the process at some later store.
        for start in range(0, size, len(zeros)):
            file.write(zeros[: size - start])
        file.flush()
        return mmap.mmap(file.fileno(), size)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror}: rows that exceed max_memory cannot be kept in a temporary file in "
            f"{tempfile.gettempdir()!r}. Make room on that disk, or set TMPDIR to a folder on "
            "another",
        ) from error


class Spool:
    """An array that grows by rows, in memory up to `budget` bytes and from then on in a file."""

    def __init__(self, budget: int) -> None:
        self._budget = max(budget, 1)
        self._file = tempfile.SpooledTemporaryFile(self._budget)  # noqa: SIM115
        self._shape: tuple[int, ...] = (0,)
        self.dtype: np.dtype | None = None

    def append(self, rows: np.ndarray) -> None:
        """If they need a wider dtype than the earlier rows, those are written again."""
        if self.dtype is not None and not np.can_cast(rows.dtype, self.dtype):
            self._widen(self.dtype, np.promote_types(self.dtype, rows.dtype))
        rows = np.ascontiguousarray(rows, self.dtype)
        with _writing():
            self._file.write(rows.data)
        self._shape, self.dtype = (self._shape[0] + len(rows), *rows.shape[1:]), rows.dtype

    def _widen(self, narrow: np.dtype, wide: np.dtype) -> None:
        with _writing(), self._file as old:
            self._file = tempfile.SpooledTemporaryFile(self._budget)  # noqa: SIM115
            old.seek(0)
            while block := old.read(BYTES_PER_WRITE):
                self._file.write(np.frombuffer(block, narrow).astype(wide).data)
        self.dtype = wide

    def finish(self) -> np.ndarray:
        """All the rows, in a writable array that outlives the spool."""
        with _writing(), self._file as file:
            size = file.tell()
            file.seek(0)
            if size > self._budget:
                return np.ndarray(self._shape, self.dtype, mmap.mmap(file.fileno(), size))
            rows = np.empty(self._shape, self.dtype)
            file.readinto(rows.data.cast("B"))
            return rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with _writing():
            self._file.close()
