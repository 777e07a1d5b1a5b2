"""Work written as calls, so that the same code runs in this process or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import Any

from anypca._threads import one_blas_thread

Combine = Callable[[Any, Any], Any]

_BRANCHES = 8


class Call:
    """One that is yet to be made. An argument may be a call, or what `Workers.keep` gave.

    A cluster makes it again if a worker dies, so it must leave its arguments as they are.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


class Gather(Call):
    """One whose arguments are small enough to be made side by side, in one process too."""


def shared(value: Any) -> Call:
    """An argument of many calls, which is then sent to each worker once."""
    return Call(_same, value)


def _same(value: Any) -> Any:
    return value


def tree(calls: Sequence[Call], combine: Combine) -> Call:
    """Their results, combined in order and a few at a time, so that no one place gets them all."""
    while len(calls) > 1:
        groups = (calls[first : first + _BRANCHES] for first in range(0, len(calls), _BRANCHES))
        calls = [Call(partial(_combined, combine), *group) for group in groups]
    return calls[0]


def _combined(combine: Combine, *results: Any) -> Any:
    return reduce(combine, results)


class Workers:
    """The threads of this process."""

    is_remote = False

    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads

    def result(self, call: Any) -> Any:
        if not isinstance(call, Call):
            return call
        in_threads = isinstance(call, Gather) and self.n_threads > 1
        made = self.each(call.arguments) if in_threads else map(self.result, call.arguments)
        return call.function(*made)

    def keep(self, call: Call) -> Any:
        """Make the call, and leave its result where it is, as an argument for later ones."""
        return self.result(call)

    def copies(self, kept: Any, most: int) -> list[Any]:
        """One on each worker, so that the calls that take it go there."""
        return [kept]

    def directing(self) -> AbstractContextManager[object]:
        """For a call that makes calls of its own, and waits for them."""
        return nullcontext()

    def each(self, calls: Sequence[Call]) -> Iterator[Any]:
        """Their results, in order."""
        started: deque[Future[Any]] = deque()
        with one_blas_thread(), ThreadPoolExecutor(self.n_threads) as pool:
            for call in calls:
                started.append(pool.submit(self.result, call))
                if len(started) > 2 * self.n_threads:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()

    def total(self, calls: Sequence[Call], combine: Combine) -> Any:
        return reduce(combine, self.each(calls))

    def split(
        self, calls: Sequence[Call], take: Callable[[int, Any], None], combine: Combine
    ) -> Any:
        """Each call gives a pair. ``take`` gets the first with its place; the rest are combined."""

        def seconds() -> Iterator[Any]:
            for place, (first, second) in enumerate(self.each(calls)):
                take(place, first)
                yield second

        return reduce(combine, seconds())
