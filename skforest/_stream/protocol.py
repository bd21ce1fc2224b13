"""What the stream policy and a family's learner ask of each other."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from skforest._data.rows import Rows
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

    @property
    def age(self) -> float:
        """The half-lives that have passed: of a weight noted at age a, 2 ** (a - age) is left."""

    @property
    def due(self) -> float:
        """The share that `regrow` is given next, if there is a store."""

    @property
    def is_covered(self) -> bool:
        """Whether the store holds about all the rows that still have weight."""

    @property
    def is_ordered(self) -> bool:
        """Whether the newest rows' targets are far from a random sample of the stream's."""

    @property
    def will_regrow(self) -> bool:
        """Whether what is grown now will be regrown later."""

    @property
    def fit_has_faded(self) -> bool:
        """Whether the half-life has left the rows of `fit` next to no weight."""

    def replay(self) -> Rows:
        """Stored rows, oldest first, weighted to stand for all the rows streamed.

        Class weights and decay are applied. The store must hold some.
        """

    def sample(self, size: int) -> Rows | None:
        """At most `size` random stored rows, weighted as `replay` is; None if there are none."""

    def changing(self) -> AbstractContextManager[Any]:
        """Hold the model's lock and put off Ctrl-C, to swap in what was built aside."""


class Learner(Protocol):
    """A family's way to learn from a stream."""

    model: Ensemble  # changed in place
    settings: Any  # assigning may raise a ValueError that names a parameter

    @property
    def predicts_means(self) -> bool:
        """Whether squared error can judge the model, as it cannot a quantile's."""

    def learn(self, block: Rows, stream: StreamView) -> None:
        """Learn new rows, which the store does not hold yet. Called inside `changing`."""

    def regrow(self, due: float, stream: StreamView, settle: Callable[[float], None]) -> None:
        """Regrow up to the share `due` of the model from the store, in whole steps.

        Each step is built aside and swapped in under `changing`, where `settle` is told its
        share. What is not settled stays due. `due` is from 0 to 1.
        """

    def losses(self, block: Rows) -> np.ndarray:
        """The model's loss on each row."""

    def state(self) -> dict[str, Any]:
        """The growth state, as arrays and builtins."""
