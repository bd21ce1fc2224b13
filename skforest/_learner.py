"""What a stream and a family's learner ask of each other."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from skforest._data.extent import Extent
from skforest._data.regions import Region
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._data.table import Table
from skforest._data.tasks import Task
from skforest._model.ensemble import Ensemble

T = TypeVar("T")

# A compiled function and its arguments, for `_kernels.common.commit`. Of the steps of a commit
# only the first may fail, and then it must have changed nothing.
Step = tuple[Any, ...]
# What a node takes beside its values: its arrays with their room to spare, and its packed form.
NODE_BYTES = 44
# What one output of one row takes while its errors are worked out: several copies of a float.
OUTPUT_BYTES = 48


class Regrowth(NamedTuple):
    """What a learner makes of the regrowth that is owed."""

    share: float  # of the model
    is_challenger: bool = False  # a whole model from the store, and not some trees in their turn
    is_on_trial: bool = False  # whether the model in service has learnt rows that it will lack
    is_gradual: bool = False  # whether `regrow` pauses, so that its work can be spread over calls


class Part(NamedTuple):
    """Rows that a correction learns."""

    rows: Rows
    region: Region = ()  # that they lie in, and that the correction keeps to
    is_whole: bool = True  # whether they are all the rows of their time, and not just a region's
    errors: np.ndarray | None = None  # on the last of them, if the model has learnt them since

    def within(self, extent: Extent | None, learner: "Learner") -> list["Part"]:
        """The rows of `fit` are gone and cannot object, so rows beyond them are corrected apart."""
        if extent is None or not self.is_whole:
            return [self]
        parts, found = [], extent.parted(self.rows, learner.can_fence)
        for region, rows, is_novel in found if any(region for region, *_ in found) else ():
            errors = self.errors
            if errors is not None:
                errors = errors[(fresh := rows - (len(self.rows) - len(errors)))[fresh >= 0]]
            parts.append(Part(self.rows.take(rows), region or self.region, not is_novel, errors))
        return parts or [self]


class StreamView(Protocol):
    """A stream at one moment, as a learner sees it. It never changes."""

    @property
    def n_rows(self) -> int:
        """Rows streamed so far, without those of `fit`."""

    @property
    def n_fit_rows(self) -> int:
        """Rows that `fit` learnt before the stream began."""

    @property
    def mass(self) -> float:
        """The streamed rows, each counted by what forgetting has left of it."""

    @property
    def n_seen(self) -> float:
        """`mass`, with what is left of the rows of `fit`."""

    @property
    def age(self) -> float:
        """The half-lives that have passed: of a weight noted at age a, 2 ** (a - age) is left."""

    @property
    def owed(self) -> float:
        """The share of the model that is due to be regrown, from 0 to 1."""

    @property
    def n_regrowths(self) -> int:
        """How often a whole model has been regrown."""

    @property
    def delay_rows(self) -> int:
        """How many of the newest rows came within `label_delay` of the present."""

    @property
    def may_forget(self) -> bool:
        """Whether it has a half-life, or is looking for one."""

    @property
    def has_store(self) -> bool:
        """Whether rows are kept from one call to the next."""

    @property
    def can_regrow(self) -> bool:
        """Whether trees grown on `replay` are better than those that have learnt every row."""

    @property
    def fit_has_faded(self) -> bool:
        """Whether forgetting has left the rows of `fit` next to no weight."""

    @property
    def tree_bytes(self) -> float:
        """What the trees and their growth state may take, those being regrown included."""

    @property
    def scratch_bytes(self) -> float:
        """What histograms, a pilot's trees or the outputs of some rows may take for a while."""

    def replay(self) -> tuple[Rows, list[Part]]:
        """The stored rows for the base, and those of each drift that it has not absorbed.

        Together they stand for all the rows streamed, with class weights and forgetting applied.
        Rows come oldest first. The base has some rows, and so has each part.
        """

    def sample(self, size: int) -> Rows | None:
        """About `size` stored rows, weighted as `replay` is; None if there are none."""


class Learner(Protocol):
    """A family's way to learn from a stream.

    No method changes the learner or its model. Each returns another learner, or the steps that
    will make the change once the stream commits them.
    """

    model: Ensemble
    task: Task
    settings: Any

    @property
    def row_bytes(self) -> int:
        """The working memory that a regrowth takes for each row, beside the row's cells."""

    @property
    def block_rows(self) -> int:
        """The rows to learn at a time. More are faster, and keep `predict` waiting for longer."""

    @property
    def predicts_targets(self) -> bool:
        """Whether squared error can judge the model, as it cannot judge a quantile or a rank."""

    @property
    def chosen(self) -> dict[str, Any]:
        """The values that the last regrowth of the whole model gave to settings that are "auto"."""

    def with_settings(self, settings: Any) -> Self:
        """It shares this one's model. A change that a stream cannot follow is a ValueError."""

    def with_task(self, task: Task, codes: np.ndarray) -> Self:
        """With a model for more classes. `codes` holds the new code of each present class."""

    def retimed(self, task: Task, retiming: Retiming) -> Self:
        """With a model for the other intervals of time that a survival task now has."""

    def least_tree_bytes(self, rows: Rows) -> float:
        """The smallest `tree_bytes` with which the settings still make sense for such rows."""

    def outputs(self, model: Ensemble, rows: Rows) -> np.ndarray:
        """What one of the family's models makes of the rows, for `losses` and `errors`."""

    def losses(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        """The loss on each row."""

    def errors(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        """By row and output, how steeply the loss falls as the output rises."""

    def learn(self, block: Rows, stream: StreamView) -> list[Step]:
        """Prepare to learn new rows in the trees as they are. The store does not hold them yet."""

    def can_fence(self, region: Region) -> bool:
        """Whether splits that set the region apart would keep to the settings."""

    def correction_rows(self, stream: StreamView) -> float:
        """The rows over which the answer to a drift is spread. 1 if it comes in one piece."""

    def corrected(self, part: Part, stream: StreamView, start: float, end: float) -> Iterator[Self]:
        """Learners to put into service in turn, that correct from `start` to `end` of the model."""

    def plan(self, stream: StreamView) -> Regrowth | None:
        """The next piece of regrowth, if enough is owed for one. A model without trees is due."""

    def regrow(
        self, share: float, stream: StreamView, rival: Ensemble | None
    ) -> Generator[int, None, Self]:
        """A learner whose model has this share regrown. It may share this one's other trees.

        At each pause it yields an estimate of the pauses to come. On trial, `rival` is a copy of
        the model at the moment of `stream`. The result depends on the arguments alone.
        """

    def state(self) -> dict[str, Any]:
        """What it holds beside its model, as arrays and builtins."""

    def restored(self, state: Any, model: Ensemble, n_levels: np.ndarray) -> Self:
        """A learner with these settings, from its saved state and its model."""


def pieces(rows: Rows, size: int, task: Task) -> list[slice]:
    """Runs of about `size` rows. Groups that must stay whole, and so lie together, are not cut."""
    starts = np.arange(0, len(rows), size)
    if task.whole_groups and rows.group is not None:
        firsts = np.append(0, np.flatnonzero(np.diff(rows.group)) + 1)
        starts = np.unique(firsts[np.searchsorted(firsts, starts, "right") - 1])
    return [slice(*bounds) for bounds in pairwise([*starts.tolist(), len(rows)])]


def joined(parts: Sequence[Rows]) -> Rows:
    """A copy of the rows of several calls. Those that came without an offset get one of 0."""
    if parts[0].table.n_columns < len(n_levels := parts[-1].table.n_levels):
        parts = [replace(part, table=with_columns(part.table, n_levels)) for part in parts]
    widths = {0 if part.offset is None else part.offset.shape[1] for part in parts}
    if len(widths) > 1:
        zeros = np.zeros(max(widths))
        offsets = (np.zeros((len(p), 1)) if p.offset is None else p.offset for p in parts)
        parts = [
            replace(p, offset=offset + zeros) for p, offset in zip(parts, offsets, strict=True)
        ]
    return Rows.concatenate(parts)


def with_columns(table: Table, n_levels: np.ndarray) -> Table:
    """The table under a later schema. Columns that were added since are missing in its rows."""
    if (n_added := len(n_levels) - table.n_columns) and not table.is_sparse:
        return Table(np.pad(table.values, [(0, 0), (0, n_added)], constant_values=np.nan), n_levels)
    return Table(table.values, n_levels, table.indices, table.indptr)


def finished(work: Generator[Any, None, T]) -> T:
    """The result of a generator that is run to its end."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
