"""Make Triton's interpreter fit for these kernels."""

import numpy as np
import torch


def patch_once_a_launch(monkeypatch):
    """It patches the whole language again at each call of a helper, which is most of its time."""
    from triton.runtime import interpreter

    patch, launch, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    def launch_afresh(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)


def interpret_bf16(monkeypatch):
    """It keeps bf16 as integers. This makes it round and multiply them as a GPU does."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def widened(handle):
        if handle.dtype.scalar != tl.bfloat16:
            return handle
        return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    def converted(builder, source, target):
        if target.scalar != tl.bfloat16:
            return cast(builder, widened(source), target)
        rounded = torch.tensor(widened(source).data).bfloat16()
        return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)

    def multiplied(builder, left, right, *others):
        return dot(builder, widened(left), widened(right), *others)

    monkeypatch.setattr(InterpreterBuilder, "cast_impl", converted)
    monkeypatch.setattr(InterpreterBuilder, "create_fp_to_fp", lambda *each: converted(*each[:3]))
    monkeypatch.setattr(InterpreterBuilder, "create_dot", multiplied)
