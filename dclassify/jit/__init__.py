"""How inner loops are compiled to machine code, and cached."""

from dclassify.jit.compiler import (
    inlined,
    kernel,
    kernel_with,
    nonallocating_kernel,
    subroutine,
    view,
)

__all__ = ["inlined", "kernel", "kernel_with", "nonallocating_kernel", "subroutine", "view"]
