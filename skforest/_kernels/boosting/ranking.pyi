import numpy as np

from skforest._kernels.boosting.losses import Tabulated

class Lambdas(Tabulated):
    def __init__(
        self, gains: np.ndarray, raw: np.ndarray, members: np.ndarray, starts: np.ndarray, top: int
    ) -> None: ...
    def ndcg(self) -> np.ndarray: ...
