"""What passes between a job and an engine, and what an engine must know of a table.

A job is a generator. It yields a list of requests and receives a list of replies, so the requests
of many jobs can be joined into one round. Learners make them with the functions in `operations`.
"""

import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import cloudpickle

from dclassify.engine.storage.blocks import BlockStore

T = TypeVar("T")


@dataclass(frozen=True)
class Pass:
    """Summarise every block and merge the summaries.

    With `start`, a summary is exact: `visit(summary, block)` adds to it, in any order. Without,
    `visit(block)` makes one, and they merge in a fixed order.
    """

    visit: Callable[..., Any]
    merge: Callable[[Any, Any], Any]
    start: Callable[[], Any] | None
    nbytes: int


@dataclass(frozen=True)
class Gather:
    """Take a piece of every block, and finish the work where the pieces have come together."""

    take: Callable[[Any], Any]
    finish: Callable[[list[Any]], Any]
    nbytes: int

    def finished(self, pieces: list[Any]) -> Any:
        failures = [piece for piece in pieces if isinstance(piece, Failure)]
        return failures[0] if failures else attempt(self.finish, pieces)


@dataclass(frozen=True)
class Child:
    """Run a job whole in one place that holds the table, or on a lead if none can hold it."""

    start: Callable[[], "Job[Any]"]
    finished: Callable[[Any], object]
    failures: list["Failure"]  # shared by siblings, which are not started once one has failed
    batched: bool  # it may share a task with others
    whole: bool

    def report(self, result: Any) -> Any:
        """Tell the parent, or the siblings, how it ended."""
        if isinstance(result, Failure):
            self.failures.append(result)
        else:
            self.finished(result)
        return result


@dataclass(frozen=True)
class Stretch:
    """Advance a job on the lead worker. If the lead is lost, the job starts again."""

    start: Callable[[], "Job[Any]"]
    quick: bool  # its passes cost little more than reading the rows
    nested: bool


Request = Pass | Gather | Child | Stretch
Job = Generator[list[Request], list[Any], T]


@dataclass(frozen=True)
class Failure:
    """The reply to a request that raised. It fails the job that asked, and no other."""

    error: Exception

    def __reduce__(self) -> tuple[Any, ...]:
        """An error that cannot be rebuilt in another process travels as its name and text."""
        try:
            pickle.loads(cloudpickle.dumps(self.error))
        except Exception:
            return Failure, (RuntimeError(f"{type(self.error).__name__}: {self.error}"),)
        return Failure, (self.error,)


def attempt(function: Callable[..., T], *arguments: Any) -> T | Failure:
    """Call `function`, unless an argument has failed already."""
    for argument in arguments:
        if isinstance(argument, Failure):
            return argument
    try:
        with revealing_interrupts():
            return function(*arguments)
    except Exception as error:
        return Failure(error)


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


def unless_failed(result: T | Failure) -> T:
    if isinstance(result, Failure):
        raise result.error
    return result


class BlockLayout(Protocol):
    """How the parts of an input become the blocks of a table. It is small, and sent to workers."""

    @property
    def n_blocks(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def parts_of(self, block: int) -> Sequence[int]:
        """The parts that hold a block's rows."""

    def cut(self, index: int, part: Any, blocks: set[int]) -> dict[Any, Any]:
        """What part `index` contributes to `blocks`, by store keys `(None, (block, ...))`."""

    def open(self, block: int, store: BlockStore) -> Any:
        """A block whose parts are all in the store."""


class Cancelled(BaseException):
    """Unwinds a thread whose run has been interrupted. No job should catch it."""


class ClusterError(RuntimeError):
    """The cluster cannot run the job."""
