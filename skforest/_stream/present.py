"""What time it is in a stream, as its time stamps tell, although some of them may be wrong."""

import math
from datetime import timedelta
from typing import NamedTuple

import numpy as np

# A stamp from here on, the year 3000, is a sentinel or is not in seconds.
FAR_FUTURE = 3.25e10
# A stamp tells the time if this share of its call's rows, and at least two, lie close behind it.
BACKING_SHARE = 0.02
# After a pause of more than so many half-lives, the present moves only with the second call.
LONG_PAUSE = 3
# Fewer rows than this may be stragglers, whose gaps say nothing about the stream's pace.
PACED_ROWS = 8


class Present(NamedTuple):
    now: float = -math.inf
    pause: float = 0.0  # the longest between stamps, in the latest call or just before it

    def after(self, times: np.ndarray, span: float | None) -> "Present":
        """`span` is the half-life or the delay, within which stamps count as neighbours."""
        times = np.sort(times[times < FAR_FUTURE])
        if not len(times):
            return self
        latest = times[(len(times) - 1) // 2]
        if span is None:
            return Present(max(self.now, float(latest)))
        n_backing = min(max(2, int(BACKING_SHARE * len(times))), len(times) - 1)
        is_backed = times[n_backing:] - times[: len(times) - n_backing] <= span
        latest = times[n_backing:].max(where=is_backed, initial=latest)
        if self.now == -math.inf:
            return Present(float(latest))
        steps = np.append(self.now, times[(times > self.now) & (times <= latest)])
        pauses = np.diff(steps)
        too_long = np.flatnonzero(pauses > max(LONG_PAUSE * span, 2 * self.pause))
        now = steps[too_long[0] if len(too_long) else -1]
        return Present(float(now), float(pauses.max(initial=0)))


def check_times(times: np.ndarray, half_life: object) -> None:
    """Refuse stamps in another unit than seconds, under which every row would fade at once."""
    times = np.sort(times)
    if times[(len(times) - 1) // 2] >= FAR_FUTURE:
        raise ValueError(
            f"timestamps such as {times[len(times) // 2]:.0f} lie beyond the year 3000, since "
            "numbers count as seconds. Pass datetimes, or convert the numbers to seconds."
        )
    if isinstance(half_life, timedelta) and len(times) >= PACED_ROWS:
        gap = float(np.median(np.diff(times)))
        if gap > half_life.total_seconds():
            raise ValueError(
                f"timestamps are usually {gap:g} seconds apart, but half_life is {half_life}, so "
                "each row would fade before the next comes. Numbers count as seconds: check their "
                "unit, or raise half_life."
            )
