"""What the stream policy and a family's learner ask of each other."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from skforest._data.table import Batch
from skforest._model.ensemble import Ensemble


class StreamView(Protocol):
    """The stream, as a learner sees it."""

    @property
    def n_rows(self) -> int:
        """Rows streamed so far, the block in hand included and the rows of `fit` not."""

    @property
    def n_fit_rows(self) -> int:
        """Rows that `fit` learnt before the stream began."""

    @property
    def capacity(self) -> int:
        """The most rows that the replay store holds."""

    @property
    def half_life(self) -> float:
        """In rows; infinite if nothing is forgotten."""

    def replay(self) -> Batch:
        """The stored rows, oldest first, weighted to stand for all the rows streamed."""

    def changing(self) -> AbstractContextManager[Any]:
        """Hold the model's lock and put off Ctrl-C, to swap in what was built aside."""


class Learner(Protocol):
    """A family's way to learn from a stream."""

    model: Ensemble  # changed in place

    def learn(self, block: Batch, stream: StreamView) -> None:
        """Learn new rows, which the store does not hold yet. Called inside `changing`."""

    def regrow(self, due: float, stream: StreamView, settle: Callable[[float], None]) -> None:
        """Regrow up to the share `due` of the model from the store, in whole steps.

        Each step is built aside and swapped in under `changing`, where `settle` is told its
        share. What is not settled stays due. `due` is at most 1.
        """

    def losses(self, block: Batch) -> np.ndarray:
        """The model's loss on each row."""

    def state(self) -> dict[str, Any]:
        """The growth state, as arrays and builtins."""
