"""Every use of an interface that Numba does not document. tests/jit/ fails if one changes."""

import gc
import pickle
from typing import Any

from numba.core import (
    caching,
    cgutils,
    codegen,
    compiler,
    config,
    event,
    serialize,
    typed_passes,
    untyped_passes,
)


class _StepLibrary(codegen.JITCodeLibrary):
    """The code of a function that only other compiled functions call.

    Numba would optimise it and make machine code of it, and then do both again in each caller, at
    every level of nesting. Here that is left to the kernel at the top.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for shared, own in zip(
            self._shared_module.functions, self._final_module.functions, strict=True
        ):
            if not own.is_declaration:
                shared.linkage, own.linkage = "linkonce_odr", "available_externally"


class _StepCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _library: Any, *others: Any) -> None:
        super().__init__(typing, target, _StepLibrary(target.codegen(), "step"), *others)

    def define_pipelines(self) -> list[Any]:
        """Without the passes for array expressions and `with`, which a step cannot use."""
        (pipeline,) = super().define_pipelines()
        unused = (typed_passes.NopythonRewrites, untyped_passes.WithLifting)
        pipeline.passes = [each for each in pipeline.passes if each[0] not in unused]
        pipeline.finalize()
        return [pipeline]


class _PauseCollector(event.Listener):
    """Compiling makes many objects, and each sweep of Python's collector visits all of pandas."""

    def __init__(self) -> None:
        self.paused_for: Any = None

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if gc.isenabled() and str(dispatcher.py_func.__module__).startswith("dclassify."):
            self.paused_for = dispatcher
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _PauseCollector())

STEP = {"no_cpython_wrapper": True, "pipeline_class": _StepCompiler}


def options(allocates: bool) -> dict[str, Any]:
    """Count references only if arrays are allocated, and make no entry for callers in C."""
    return {"_nrt": allocates, "no_cfunc_wrapper": True}


def attach_cache(kernel: Any, cache: Any) -> None:
    if not config.DISABLE_JIT:  # type: ignore[attr-defined]
        kernel._cache = cache


def cache_folder(function: Any) -> str | None:
    """The first writable folder among those in which Numba would cache the function."""
    try:
        return str(caching.CompileResultCacheImpl(function).locator.get_cache_path())
    except RuntimeError:
        return None


def machine(context: Any) -> tuple[Any, ...]:
    """The processor that code is compiled for, and the settings that change the code."""
    return (*context.codegen().magic_tuple(), config.BOUNDSCHECK, int(config.OPT))  # type: ignore[attr-defined]


def serialise(compiled: Any) -> bytes | None:
    """None if the code holds addresses, which mean nothing in another process."""
    return None if compiled.library.has_dynamic_globals else serialize.dumps(compiled._reduce())


def deserialise(code: bytes, context: Any) -> Any:
    context.refresh()
    return compiler.CompileResult._rebuild(context, *pickle.loads(code))


def data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """In an intrinsic: the address of an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def item_pointer(context: Any, builder: Any, array_type: Any, array: Any, indices: Any) -> Any:
    """In an intrinsic: the address of `array[indices]`."""
    fields = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, fields, indices)


def copy_array(context: Any, builder: Any, array_type: Any, to: Any, source: Any) -> None:
    """In an intrinsic: copy a contiguous array over the start of another."""
    to, source = (context.make_array(array_type)(context, builder, each) for each in (to, source))
    cgutils.raw_memcpy(builder, to.data, source.data, source.nitems, source.itemsize)
