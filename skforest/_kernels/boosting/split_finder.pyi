from typing import Any

class SplitFinder:
    oblivious: bool
    def __init__(self, bins: Any, layout: Any, rules: Any, n_threads: int) -> None: ...
