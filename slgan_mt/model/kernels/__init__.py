"""Triton kernels. Each has a plain torch twin beside its caller, and a test that the two agree."""
