"""scikit-learn's callbacks, where it has them. A call is a task, and each round a subtask."""

from collections.abc import Callable
from typing import Any, TypeVar

from skforest._families.training import Given

try:
    from sklearn.callback import CallbackContext, CallbackSupportMixin, FitCallback, with_callbacks
except ImportError:  # before scikit-learn 1.9
    HAS_CALLBACKS = False

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass
else:
    HAS_CALLBACKS = True

T = TypeVar("T")
# Gives the attributes of an estimator that holds the model so far.
Snapshot = Callable[[], dict[str, Any]]


class Watched:
    """A call that has begun, of which the estimator's callbacks are told."""

    def __init__(self, estimator: Any, task: str, n_steps: int | None, given: Given) -> None:
        # Callbacks pass the metadata on to scorers, so it is only what a scorer can use.
        scored = estimator._tasks[0].scored_metadata
        metadata = {k: v for k, v in given.metadata.items() if k in scored and v is not None}
        self._shown = {"X": given.X, "y": given.y, "metadata": metadata or None}
        self._shown["estimator"] = estimator
        self._root = estimator._init_callback_context(task_name=task, max_subtasks=n_steps)
        self._root.call_on_fit_task_begin(**self._shown)

    def step(self, name: str, snapshot: Snapshot) -> bool:
        """Report a finished round or tree. Returns whether a callback wants it to be the last."""
        # That there is another round is not known until it is grown, so it begins and ends at once.
        step = self._root.subcontext(task_name=name).call_on_fit_task_begin(**self._shown)
        return self._end(step, snapshot)

    def end(self, snapshot: Snapshot | None = None) -> None:
        """Without a snapshot, callbacks get a copy of the estimator as it is."""
        self._end(self._root, snapshot)

    def _end(self, context: Any, snapshot: Snapshot | None) -> bool:
        def attributes() -> dict[str, Any]:  # all are replaced, so none is of an earlier fit
            return {"__dict__": snapshot()} if snapshot else {}

        return context.call_on_fit_task_end(**self._shown, reconstruction_attributes=attributes)


def watching(
    estimator: Any, task: str, n_steps: int | None, given: Given, work: Callable[[Watched], T]
) -> T:
    """Do the `work` of a call between the callbacks' setup and their teardown."""
    return with_callbacks(lambda _: work(Watched(estimator, task, n_steps, given)))(estimator)


def is_of_callbacks(attribute: Any) -> bool:
    """Whether scikit-learn has put this attribute on an estimator for the sake of its callbacks."""
    if not HAS_CALLBACKS:
        return False
    if isinstance(attribute, list) and attribute:
        return isinstance(attribute[0], FitCallback)
    return isinstance(attribute, CallbackContext)
