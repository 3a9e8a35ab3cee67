"""Making sure that Ctrl-C reaches the caller as a KeyboardInterrupt, wherever it lands."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

REPEAT_SECONDS = 0.02  # so that the callback which dropped an interrupt has returned


@contextmanager
def revealing_interrupts() -> Iterator[None]:
    """Ctrl-C during a kernel that returns a tuple of arrays arrives wrapped in SystemErrors."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


@contextmanager
def repeating_dropped_interrupts() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finalizer or a collector's callback. Dask has both."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    report = sys.unraisablehook

    def repeat(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(REPEAT_SECONDS, _thread.interrupt_main).start()
        else:
            report(dropped)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = report
