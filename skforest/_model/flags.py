"""The flags of a split, as _kernels/common/tree.pxd defines them."""

MISSING_LEFT = 1
CATEGORICAL = 2
