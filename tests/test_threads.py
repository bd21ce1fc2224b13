"""How many threads are used, on a machine whose clocks are made up."""

from types import SimpleNamespace

import pytest

from skforest import _threads
from skforest._threads import Team, thread_count


@pytest.fixture
def run(monkeypatch):
    """Take steps with a team. `machine` gives a step's seconds and cores, by number of threads."""
    clock = SimpleNamespace(wall=0.0, cpu=0.0)
    clocks = SimpleNamespace(
        perf_counter=lambda: clock.wall,
        process_time=lambda: clock.cpu,
        thread_time=lambda: clock.wall,
    )
    monkeypatch.setattr(_threads, "time", clocks)
    monkeypatch.setattr(_threads, "_crowded", (1, 0.0))

    def run(team, machine, n_steps=2000):
        began, sizes = clock.wall, []
        for _ in range(n_steps):
            with team as size:
                seconds, n_cores = machine(size)
                clock.wall += seconds
                clock.cpu += seconds * n_cores
            sizes.append(size)
        return sizes, (clock.wall - began) / n_steps

    return run


def idle(size):
    return 0.008 / size, size


def crowded(size):
    """Four cores are free, and a larger team stalls."""
    return idle(size) if size <= 4 else (0.02, size * 0.6)


def test_no_more_threads_than_cores_or_than_the_work_repays(monkeypatch):
    monkeypatch.setattr(_threads, "_usable_cores", lambda: 4)
    assert [thread_count(n_jobs) for n_jobs in (1, 3, 1000)] == [1, 3, 4]
    assert thread_count(4, work=_threads.WORK_PER_THREAD) == 1


def test_a_team_keeps_its_size_on_idle_cores_and_after_one_stall(run):
    team = Team(8)
    run(team, lambda size: (0.5, 1), n_steps=1)
    assert set(run(team, idle)[0]) == {8}


def test_a_team_shrinks_while_the_cores_are_crowded(run):
    team = Team(8)
    assert run(team, crowded)[1] < 1.5 * idle(4)[0]
    assert run(team, idle)[0][-1] == 8


def test_a_team_that_idles_but_is_still_faster_stays_large(run):
    def half_serial(size):
        seconds = 0.004 + 0.004 / size
        return seconds, 0.008 / seconds

    assert run(Team(2), half_serial)[1] < 1.05 * half_serial(2)[0]


def test_a_new_team_knows_that_the_cores_are_crowded(run):
    run(Team(8), crowded, n_steps=3)
    assert run(Team(8), crowded, n_steps=1)[0] == [3]
