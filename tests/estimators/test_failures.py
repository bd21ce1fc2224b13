"""Refusals, interrupts, threads, forks and a lack of memory never cost a model."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from support.estimators import (
    Subject,
    accuracy,
    fingerprint,
    outputs,
    plain_rule,
    reloaded,
    update,
)
from support.processes import run_python

from skforest import _threads
from skforest._kernels.common.commit import commit

X, y = plain_rule()
FRAME = pd.DataFrame({"c": np.where(X[:, 2] > 4, "p", "q"), "a": X[:, 0], "b": X[:, 1]})
NEW = FRAME.assign(c="new")
BAD_CALLS = [
    (NEW.assign(b=[*X[1:, 1], "n/a"]), y, None),
    (NEW.assign(b=[[1]] * len(y)), y, None),
    (NEW[:0], y, None),
    (NEW, y[1:], None),
    (NEW, np.where(y, np.nan, 0), None),
    (NEW, y, -np.ones(len(y))),
    (NEW, y, np.zeros(len(y))),
]


def test_a_refused_call_leaves_the_model_as_it_was(subject):
    model, untouched = subject.trained(FRAME, y), subject.trained(FRAME, y)
    for rows, target, weight in BAD_CALLS:
        for call in (model.fit, model.partial_fit):
            with pytest.raises((TypeError, ValueError)):
                call(rows, target, sample_weight=weight)
    assert fingerprint(model) == fingerprint(untouched)
    later = FRAME.assign(c="other")
    assert fingerprint(update(model, later, y)) == fingerprint(update(untouched, later, y))


def test_a_refused_first_call_leaves_the_estimator_unfitted(subject):
    model = subject.new()
    for rows, target, weight in BAD_CALLS:
        with pytest.raises((TypeError, ValueError)):
            subject.learn(model, rows, target, weight)
    assert vars(model) == vars(subject.new())
    with pytest.raises(NotFittedError):
        model.predict(FRAME)


def test_a_target_outside_the_losses_range_leaves_a_stream_as_it_was():
    model = Subject("BoostedTreesRegressor", "partial_fit").trained(FRAME, y, loss="poisson")
    before = fingerprint(model)
    with pytest.raises(ValueError, match="poisson"):
        model.partial_fit(NEW, -y)
    assert fingerprint(model) == before


def interrupted(call, when):
    """Make the call, and press Ctrl-C as soon as `when()` holds."""
    ended = threading.Event()

    def press():
        while not ended.wait(0.002):
            if when():
                return signal.raise_signal(signal.SIGINT)

    presser = threading.Thread(target=press)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            presser.start()
            call()
    finally:
        ended.set()
        presser.join()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_in_an_update_keeps_the_rows_learnt_so_far(streamer):
    rows, target = plain_rule(2_000_000)
    model = streamer.trained(X, y, replay_size=1000)
    interrupted(lambda: update(model, rows, target), lambda: model.n_samples_seen_ > len(y))
    seen = model.n_samples_seen_
    assert len(y) < seen < len(target)
    assert fingerprint(update(reloaded(model), X, y)) == fingerprint(update(model, X, y))
    assert model.n_samples_seen_ == seen + len(y)
    assert accuracy(model, X, y) > 0.95


def test_ctrl_c_in_fit_keeps_the_model_that_was_there(fitter):
    model = fitter.trained(X, y).set_params(n_estimators=50_000)
    before, polls = fingerprint(model), iter(range(20))
    rows = np.random.default_rng(0).normal(size=(20_000, 4))
    interrupted(lambda: model.fit(rows, np.arange(20_000) % 2), lambda: next(polls, None) is None)
    assert fingerprint(model) == before


def test_threads_do_not_change_a_model(subject):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, 6))
    rows[:, 2], rows[::9, 1] = rng.integers(0, 30, len(rows)), np.nan
    target = (rows[:, 0] + rows[:, 2] % 3 + rng.normal(size=len(rows)) > 1).astype(int)
    results = []
    for n_jobs in (1, 2, 7):
        options = {"n_jobs": n_jobs, "n_estimators": 7, "categorical_features": [2]}
        model = subject.trained(rows, target, 0.3 + target, **options)
        results.append(outputs(model, rows))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.filterwarnings("ignore:Most of column")
def test_predicting_during_updates_sees_only_whole_models(streamer, monkeypatch):
    chunks = [(FRAME[start::20].assign(c=f"level {start}"), y[start::20]) for start in range(20)]
    probe = pd.concat([rows for rows, _ in chunks])
    twin = streamer.trained(FRAME, y)
    whole = {outputs(twin, probe).tobytes()}

    def noted_commit(*arguments):
        commit(*arguments)
        whole.add(outputs(twin, probe).tobytes())

    with monkeypatch.context() as patch:
        patch.setattr("skforest._stream.stream.commit", noted_commit)
        for chunk in chunks:
            update(twin, *chunk)
    model, done = streamer.trained(FRAME, y), threading.Event()

    def watch(view):
        seen = {outputs(view(model), probe).tobytes()}
        while not done.wait(0.0001):
            seen.add(outputs(view(model), probe).tobytes())
        return seen

    with ThreadPoolExecutor() as pool:
        watchers = [pool.submit(watch, view) for view in (lambda m: m, lambda m: m, reloaded)]
        try:
            for chunk in chunks:
                update(model, *chunk)
        finally:
            done.set()
    assert all(watcher.result() <= whole for watcher in watchers)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_and_a_parallel_search_do_not_hang():
    printed = run_python("""
        import os
        from joblib.externals.loky import get_reusable_executor
        from sklearn.model_selection import GridSearchCV
        from support.estimators import NAMES, Subject, accuracy, plain_rule

        X, y = plain_rule(5000)
        for name in NAMES:
            model = Subject(name).trained(X, y, n_jobs=2)
            if (child := os.fork()) == 0:
                os._exit(int(accuracy(model.fit(X, y), X, y) < 0.95))
            print(os.waitpid(child, 0)[1])
        for name in NAMES[::3]:
            search = GridSearchCV(Subject(name).new(), {"max_depth": [1, 8]}, cv=2, n_jobs=-1)
            print(search.fit(X, y).best_params_["max_depth"])
        get_reusable_executor().shutdown()  # or this process would wait for the workers to idle out
    """)
    assert printed.split() == ["0"] * 4 + ["8"] * 2


def test_threads_heed_a_cpu_quota_and_small_inputs(monkeypatch):
    monkeypatch.setattr(_threads.cpu, "max_threads", lambda: 64)
    monkeypatch.setattr(_threads, "_usable_cores", lambda: 3)
    assert [_threads.thread_count(n_jobs) for n_jobs in (None, -1, -2, 5)] == [3, 3, 2, 3]
    assert _threads.thread_count(8, work=100) == 1


def test_what_would_need_too_much_memory_is_refused_by_its_limit():
    rows = np.zeros((10_000, 1))
    for name in ("RandomForestClassifier", "BoostedTreesClassifier"):
        for target in (np.arange(10_000), np.linspace(0, 1, 10_000)):
            with pytest.raises(ValueError, match="limit is 4,096 classes"):
                Subject(name).trained(rows, target)
    for method in ("fit", "partial_fit"):
        labels = np.arange(10_000) % 1000
        with pytest.raises(ValueError, match=r"full_hessian.*(limit|at most)"):
            Subject("BoostedTreesClassifier", method).trained(
                rows, labels, classes=labels, multiclass_strategy="full_hessian"
            )


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space, as Linux can")
def test_running_out_of_memory_is_a_memory_error_that_leaves_the_model_usable():
    printed = run_python(
        """
        import resource
        import numpy as np
        from support.estimators import *

        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(40_000, 8)), rng.integers(0, 2, 40_000)
        unlimited = resource.getrlimit(resource.RLIMIT_AS)
        for subject in [Subject(n, m) for n in NAMES for m in ("fit", "partial_fit")]:
            failures = 0
            for spare in [0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8]:
                model = subject.trained(X[:200], y[:200], n_estimators=3, n_jobs=1)
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + int(spare * 2**20), unlimited[1]))
                try:
                    has_enough = subject.learn(model, X, y) is model
                except MemoryError:
                    has_enough, failures = False, failures + 1
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, unlimited)
                update(model, X[:50], y[:50])
                assert np.isfinite(outputs(reloaded(model), X[:50])).all()
                if has_enough:
                    break
            print(failures)
        """,
        MALLOC_MMAP_THRESHOLD_="65536",  # so that freed memory stops counting as used
    )
    assert [int(failures) > 0 for failures in printed.split()] == [True] * 8
