"""What a family is: all that differs between forests and boosting, here or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Generic

import numpy as np

from skforest._data.rows import Rows
from skforest._data.schema import Schema
from skforest._data.sources import Source
from skforest._data.tasks import Task
from skforest._families import training
from skforest._families.constraints import column_directions
from skforest._families.settings import Own, Settings
from skforest._families.training import Request, Training
from skforest._forest.out_of_bag import Bagging
from skforest._learner import Learner
from skforest._model.ensemble import Ensemble
from skforest._stream.settings import StreamSettings


@dataclass(frozen=True)
class Grown:
    """A model that is finished, or as it stands in the middle of a fit."""

    model: Ensemble
    attributes: dict[str, Any] = field(default_factory=dict)  # such as `train_score_`
    settings: Any = None  # of a finished model: the family's, with the automatic choices made
    baggings: list[Bagging] = field(default_factory=list)  # how a forest's fits drew their rows


# Hears of each round or tree: how many the model now has, and a way to get it. If it returns
# True, that one is the last.
OnStep = Callable[[int, Callable[[], Grown]], bool]


@dataclass(frozen=True)
class Fitting(Generic[Own]):
    """What a family's `fit` gets beside the rows."""

    settings: Own
    seed: int
    warm: Grown | None = None  # to add trees to; it must not be changed
    on_step: OnStep | None = None
    as_estimator: Callable[[Grown], Any] | None = None  # for a scorer


class Family(ABC, Generic[Own]):
    """It has no state, and never calls back into the estimator that holds it."""

    step_name: ClassVar[str]  # what callbacks call a round or a tree
    fixed_after_fit: ClassVar[tuple[str, ...]]  # parameters that only a fresh fit can change
    fixed_in_stream: ClassVar[tuple[str, ...]] = ()  # and those that a stream cannot change
    stream: ClassVar[StreamSettings] = StreamSettings()  # with what no parameter sets

    def settings(self, given: Any, task_type: type[Task]) -> Settings[Own]:
        """From the parameters that `given` has as attributes."""
        own = self.own_settings(given, task_type)
        return Settings.read(given, task_type, own, self.stream)

    @abstractmethod
    def own_settings(self, given: Any, task_type: type[Task]) -> Own: ...

    @staticmethod
    def blank_schema(settings: Settings[Any], source: Source) -> Schema:
        """An ordered categorical that is constrained is split by its order."""
        schema = Schema.blank(source, settings.categorical_features)
        given = settings.own.monotonic_cst
        if isinstance(given, tuple) and len(given) != schema.n_columns:
            raise ValueError(
                f"monotonic_cst has {len(given)} entries, but X has {schema.n_columns} columns."
            )
        if (directions := column_directions(given, schema)) is None:
            return schema
        return schema.with_ranks(source, np.flatnonzero(directions).tolist())

    def read(self, request: Request) -> AbstractContextManager[Training]:
        """The rows as `fit` takes them, checked, for the length of a block."""
        blank_schema = partial(self.blank_schema, request.settings)
        check = partial(self.check_rows, settings=request.settings.own)
        return training.read(request, blank_schema, check)

    def check_rows(self, rows: Rows, settings: Own, task: Task) -> None:
        """Refuse rows that the family cannot learn, such as targets outside the loss's range."""
        return

    def n_predicted(self, settings: Own, task: Task) -> int:
        """The numbers that its model predicts for a row."""
        return task.n_values

    @abstractmethod
    def fit(self, training: Any, fitting: Fitting[Own]) -> Grown:
        """Learn the rows that `read` gave, or one of their folds."""

    @abstractmethod
    def for_replica(self, settings: Own, n_rows: int) -> Own:
        """The settings for a like model of `n_rows` of the rows, which scores and shows nothing."""

    @abstractmethod
    def learner(
        self, settings: Own, schema: Schema, task: Task, seed: int, model: Ensemble | None
    ) -> Learner:
        """For a new stream, or for one that goes on from `model`."""
