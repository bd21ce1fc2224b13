"""scikit-learn's callbacks, where it has them. A call is a task, and each round a subtask."""

from collections.abc import Callable
from typing import Any

from skforest._estimators.fitted import Fitted

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # before scikit-learn 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass


# Reports a finished round or tree, given its name and a way to get the model so far. Returns
# whether a callback wants it to be the last.
Report = Callable[[str, Callable[[], Fitted]], bool]


def has_callbacks(estimator: Any) -> bool:
    return "_skl_callbacks" in vars(estimator)


def run_watched(
    estimator: Any, task: str, n_steps: int | None, given: Any, work: Callable[[Report], Any]
) -> None:
    """Do the `work` of a call with the rows `given`, and tell the estimator's callbacks of it."""
    # Callbacks pass the metadata on to scorers, so it is only what a score can use.
    scored = {"sample_weight", "offset", *["groups"] * estimator._tasks[0].whole_groups}
    metadata = {k: v for k, v in given.metadata.items() if k in scored and v is not None}
    shown = {"estimator": estimator, "X": given.X, "y": given.y, "metadata": metadata or None}
    root: Any = None

    def report(name: str, so_far: Callable[[], Fitted]) -> bool:
        def attributes() -> dict[str, Any]:
            fitted = so_far()
            return fitted.attributes() | {"_fitted": fitted}

        # That there is another round is not known until it is grown, so it begins and ends at once.
        step = root.subcontext(task_name=name).call_on_fit_task_begin(**shown)
        return step.call_on_fit_task_end(**shown, reconstruction_attributes=attributes)

    def run(estimator: Any) -> None:
        nonlocal root
        root = estimator._init_callback_context(task_name=task, max_subtasks=n_steps)
        root.call_on_fit_task_begin(**shown)
        work(report)
        root.call_on_fit_task_end(**shown, reconstruction_attributes={})

    with_callbacks(run)(estimator)
