"""The progress bar that `verbose` turns on."""

from typing import Any, Self

from skforest._extras import import_extra


class Progress:
    """A tqdm bar with the current loss, in a terminal or a notebook. Silent unless `verbose`."""

    def __init__(self, verbose: int, total: int | None, label: str, unit: str) -> None:
        self._bar: Any = None
        if verbose:
            tqdm = import_extra("tqdm.auto", "progress").tqdm
            self._bar = tqdm(total=total, desc=label, unit=unit)

    def advance(self, steps: int = 1, **figures: float) -> None:
        """Count `steps`, and show `figures` beside the bar."""
        if self._bar is not None:
            self._bar.set_postfix({k: f"{v:.5g}" for k, v in figures.items()}, refresh=False)
            self._bar.update(steps)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
