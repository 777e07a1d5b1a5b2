"""A limit on the time that one method may take."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class OutOfTime(BaseException):
    """Not an Exception, so that a method's own handlers let it through."""


def _ring(*_: Any) -> None:
    raise OutOfTime


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Only a Unix main thread can be interrupted. Elsewhere an overrun is found at the end."""
    started, earlier = time.monotonic(), None
    can_ring = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    # A timer that is already running is somebody else's.
    if seconds and can_ring and not signal.getitimer(signal.ITIMER_REAL)[0]:
        earlier = signal.signal(signal.SIGALRM, _ring) or signal.SIG_DFL
    try:
        if earlier is not None and seconds:
            signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        if earlier is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
    if seconds is not None and time.monotonic() - started > seconds:
        raise OutOfTime
