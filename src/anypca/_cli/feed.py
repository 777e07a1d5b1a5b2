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
        except Exception as error:  # raised again by `batches`, after the items before it
            self._queue.put(error)

    def batches(self) -> Iterator[list[Item]]:
        """All that has arrived, up to a limit. While the input is idle, the batches are empty."""
        while self.stopped_by is None:
            batch: list[Any] = []
            try:
                batch.append(self._queue.get(timeout=_PATIENCE_SECONDS))
                while len(batch) < _BATCH:
                    batch.append(self._queue.get_nowait())
            except queue.Empty:
                pass
            end = batch.pop() if batch and isinstance(batch[-1], Exception) else None
            yield batch
            if isinstance(end, StopIteration):
                return
            if end is not None:
                raise end

    def in_blocks(self, size: int) -> Iterator[list[Item]]:
        """Items wait a little for their block to fill. With a size of 1 none waits."""
        if size == 1:
            yield from self.batches()
            return
        held, since = list[Item](), time.monotonic()
        try:
            for batch in self.batches():
                since, held = since if held else time.monotonic(), held + batch
                while len(held) >= size or (held and time.monotonic() > since + _MOST_WAIT_SECONDS):
                    block, held, since = held[:size], held[size:], time.monotonic()
                    yield block
        except (ValueError, OSError):
            yield held
            raise
        yield held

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
