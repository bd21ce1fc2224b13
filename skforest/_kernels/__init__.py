"""Compiled kernels: no GIL and no policy. The sources are in _kernels/."""
