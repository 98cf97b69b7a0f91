"""Makes Triton's interpreter round as a GPU does, where NumPy is kinder."""

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

SMALLEST_NORMAL = np.finfo(np.float32).tiny
# `ex2.approx` and `div.full` may be two units off in the last place. `test_compilation` admits no others.
APPROXIMATE, ERROR = (np.exp, np.exp2, np.divide), np.float32(1 + 2**-22)


def emulate_a_gpu(patch):
    for name in "unary_op", "binary_op":
        patch.setattr(
            interpreter.InterpreterBuilder, name, _as_on_a_gpu(getattr(interpreter.InterpreterBuilder, name))
        )
    patch.setattr(interpreter, "_convert_float", _rounding_to_nearest(interpreter._convert_float))


def _as_on_a_gpu(apply):
    """Which instructions flush denormals differs between releases of Triton, so here all of them do."""

    def apply_roughly(builder, *operands_and_function):
        result = apply(builder, *operands_and_function)
        if result.data.dtype == np.float32:
            values = result.data * ERROR if operands_and_function[-1] in APPROXIMATE else result.data
            result.data = np.where(np.abs(values) < SMALLEST_NORMAL, np.float32(0), values)
        return result

    return apply_roughly


def _rounding_to_nearest(convert):
    """The interpreter truncates to bfloat16, which doubles the error."""

    def convert_to_nearest(values, source, result, rounding):
        if (source, result) != (tl.float32, tl.bfloat16):
            return convert(values, source, result, rounding)
        bits = np.array(values).view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)

    return convert_to_nearest
