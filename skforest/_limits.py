"""The stated limits. docs/input.md lists them for users."""

MAX_ROWS = 2**31 - 1  # in one call; a stream may see any number
MAX_COLUMNS = 2**31 - 1
MAX_CLASSES = 4096
MAX_LEVELS = 2**20  # in one column; codes stay exact in float32
MAX_DEPTH = 4096
MAX_CANDIDATES = 2**20  # of one leaf, in a forest
MAX_DRAWS = 100  # of the average row, in a bootstrap
MAX_OUTPUTS = 4096
MAX_MAGNITUDE = 1e100  # of a target or a weight, so that weighted squares stay finite
MAX_SPARSE_CATEGORICAL_CELLS = 2**28  # in one call; each gets a stored entry
MAX_ABSENT_KEYS = 2**27  # in the dicts of one call; each becomes a cell
MAX_BINS = 2**16 - 1  # of one column, in boosting
MAX_FULL_HESSIAN_CLASSES = 32
MAX_HISTOGRAM_BYTES = 2**31  # that boosting must hold at once
MAX_INTERACTION_SETS = 2**16
# A model file may unpack to this many times its size, or to this many bytes if that is more.
MAX_UNPACKED_RATIO = 100
MAX_UNPACKED_BYTES = 2**26
