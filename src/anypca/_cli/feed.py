"""Reading ahead on a thread, so that a pipe's rows come in batches and a signal is never missed."""

import queue
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_BATCH = 256
_PATIENCE_SECONDS = 0.1
_MOST_WAIT_SECONDS = 2


class Feed(Generic[Item]):
    def __init__(self, items: Iterator[Item]) -> None:
        self.stopped_by: int | None = None
        self._queue: queue.Queue[Any] = queue.Queue(2 * _BATCH)
        threading.Thread(target=self._read, args=[items], daemon=True).start()

    def _read(self, items: Iterator[Item]) -> None:
        try:
            for item in items:
                self._queue.put(item)
            self._queue.put(StopIteration())
        except Exception as error:  # raised again by `in_blocks`, after the items before it
            self._queue.put(error)

    def in_blocks(self, size: int) -> Iterator[list[Item]]:
        """Yield blocks, for which items wait a little. While the input is idle they are empty.

        With a size of 1 no item waits, and a block is all that has arrived, up to a limit.
        """
        most, longest_wait = (_BATCH, 0) if size == 1 else (size, _MOST_WAIT_SECONDS)
        while self.stopped_by is None:
            block, deadline = list[Any](), 0.0
            while len(block) < most and self.stopped_by is None:
                try:
                    item = self._queue.get(
                        time.monotonic() < deadline or not block, _PATIENCE_SECONDS
                    )
                except queue.Empty:
                    if time.monotonic() < deadline:
                        continue
                    break
                if isinstance(item, Exception):
                    yield block
                    if isinstance(item, StopIteration):
                        return
                    raise item
                deadline = deadline or time.monotonic() + longest_wait
                block.append(item)
            yield block

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM end the batches, and do not interrupt the one in hand."""

        def stop(number: int, _frame: Any) -> None:
            self.stopped_by = number

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
