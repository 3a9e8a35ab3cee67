"""Making sure that Ctrl-C reaches the caller as a KeyboardInterrupt, wherever it lands."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

REPEAT_SECONDS = 0.02  # so that the callback which dropped an interrupt has returned


@contextmanager
def repeating_dropped_interrupts() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finalizer or a collector's callback. Dask has both."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    report = sys.unraisablehook
    repeats: list[threading.Timer] = []

    def repeat(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            repeats.append(threading.Timer(REPEAT_SECONDS, _interrupt_main_thread))
            repeats[-1].start()
        else:
            report(dropped)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = report
        for timer in repeats:
            timer.cancel()
    if repeats:  # the work ended before the repeat was due
        raise KeyboardInterrupt


def _interrupt_main_thread() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main()
    else:  # only a real signal wakes a thread that waits for a lock
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
