"""Where a sequence lies in a flat batch."""

import triton
import triton.language as tl


@triton.jit
def bounds(offsets, sequence):
    """Its first row, in 64 bits since it is multiplied by strides, and its length."""
    start = tl.load(offsets + sequence)
    return start, (tl.load(offsets + sequence + 1) - start).to(tl.int32)
