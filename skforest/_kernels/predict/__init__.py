"""Kernels that read trees: scores, leaves and contributions."""
