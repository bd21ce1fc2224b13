# Other kernels call this one; it offers nothing to Python.
