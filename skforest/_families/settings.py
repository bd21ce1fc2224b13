"""An estimator's parameters, checked, as one frozen object."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Generic, Self, TypeVar

from skforest import _parameters as check
from skforest._data.tasks import Task
from skforest._stream.settings import StreamSettings

Own = TypeVar("Own")


@dataclass(frozen=True)
class Settings(Generic[Own]):
    own: Own  # those of the family
    stream: StreamSettings  # without class weights, which only the task can read
    task_type: type[Task]
    categorical_features: Any
    class_weight: Any
    coverage: float | None
    warm_start: bool

    @classmethod
    def read(cls, given: Any, task_type: type[Task], own: Own, stream: StreamSettings) -> Self:
        """`given` has the parameters as attributes. One that it lacks has its default."""
        coverage = getattr(given, "coverage", None)
        return cls(
            own,
            _stream_settings(given, stream),
            task_type,
            given.categorical_features,
            getattr(given, "class_weight", None),
            checked_coverage(coverage),
            check.boolean("warm_start", given.warm_start),
        )

    def for_stream(self, task: Task) -> StreamSettings:
        stream = self.stream if self.coverage is None else self.stream.less_intervals()
        return replace(stream, class_weight=task.class_weights(self.class_weight))


def checked_coverage(value: Any) -> float | None:
    return check.real("coverage", value, 0, 1, "neither", also=(None,))


def _stream_settings(given: Any, usual: StreamSettings) -> StreamSettings:
    replay_size = check.integer("replay_size", given.replay_size, also=("auto",))
    half_life = check.duration("half_life", given.half_life, timedelta.resolution)
    delay: Any = check.duration("label_delay", given.label_delay, timedelta(0))
    if delay is None:
        delay = check.integer("label_delay", given.label_delay)
    return replace(
        usual,
        max_memory=check.max_memory(given.max_memory),
        replay_size=None if replay_size == "auto" else replay_size,
        half_life=half_life or check.real("half_life", given.half_life, 1, also=("auto", None)),
        label_delay=delay or 0,
        verbose=check.verbose(given.verbose),
        is_ceiling_given=given.max_memory != "auto",
    )
