"""How inner loops are compiled to machine code, and cached."""

from dclassify.jit.compiler import kernel, kernel_with

__all__ = ["kernel", "kernel_with"]
