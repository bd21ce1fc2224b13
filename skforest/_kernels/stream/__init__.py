"""Kernels that watch a stream's errors."""
