"""Save a small model of each estimator, frozen and in mid-stream, with its predictions.

Run `PYTHONPATH=tests python tests/saved/write.py` once for each new format version. The folders
of earlier versions stay as they are, and every later skforest must load them.
"""

import pickle
from pathlib import Path

import numpy as np
from support.estimators import NAMES, Subject, mixed_rows, outputs, update

from skforest._estimators.fitted import FORMAT_VERSION


def main():
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    X, y = mixed_rows()
    for name in NAMES:
        model = Subject(name).new(n_estimators=4, max_leaf_nodes=12, replay_size=60)
        for start in range(0, len(y), 40):
            update(model, X[start : start + 40], y[start : start + 40])
        for stage, saved in [("stream", model), ("frozen", model.freeze())]:
            (folder / f"{name}_{stage}.pickle").write_bytes(pickle.dumps(saved, protocol=4))
        np.savetxt(folder / f"{name}.txt", outputs(model, X))


if __name__ == "__main__":
    main()
