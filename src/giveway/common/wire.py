"""The envelopes and orders that travel between processes, and their framing."""

import struct
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from giveway.common import errors
from giveway.common.catalog import Tick
from giveway.common.commands import AnyCommand, Message
from giveway.common.reports import AnyReport

T = TypeVar("T")

PROTOCOL = 5  # It rises whenever a message changes.
CHUNK = 65_536

# Making them all at import would slow each command.
_decoder: Callable[[Any], "msgspec.msgpack.Decoder[Any]"] = cache(msgspec.msgpack.Decoder)


class Request(Struct, array_like=True, gc=False):
    seq: int
    body: AnyCommand | AnyReport
    # With `seq`, this names the command for good, so that sending it again is safe.
    client: int = 0
    resent: bool = False
    protocol: int = 0  # This is the sender's.


class Reply(Message):
    """The reply to one request. To a worker, it also acknowledges all earlier ones."""

    seq: int
    value: Any = None
    error: tuple[str, str] | None = None  # These are a `GivewayError`'s class and message.

    def unwrap(self) -> Any:
        if self.error is not None:
            raise getattr(errors, self.error[0])(self.error[1])
        return self.value


class Execute(Message):
    """Begin or resume the run. Without `params`, they are read from the store with its outcomes."""

    run_id: int
    epoch: int
    project: str
    flow: str
    queue: str
    task_id: int | None
    attempt: int
    params: str | None
    jdm: str | None = None
    version: str | None = None
    slots: int = 1  # These are its queue's.
    stopping: bool = False  # It executes only to clean up.
    needs_unwind: bool = True  # If so, its body may have a `finally` to run too.
    tick: Tick | None = None


class OutcomeReady(Message):
    """The executing run has a new outcome in the store."""

    run_id: int


class StopExecution(Message):
    """The executing run has been stopped."""

    run_id: int
    epoch: int
    force: bool = False  # It may not clean up, or no longer.


class EvictRun(Message):
    """The paused run has ended, or gone on elsewhere."""

    run_id: int


Downstream = Reply | Execute | OutcomeReady | StopExecution | EvictRun

_LENGTH = struct.Struct("<I")
_encode = msgspec.msgpack.Encoder().encode


class Unreadable(Struct):
    """A frame that does not hold what was expected."""

    cause: str
    seq: int  # It is 0 unless the frame begins as a request does.
    protocol: int


class _Envelope(Request):
    body: msgspec.Raw  # type: ignore[assignment]


def frame(message: Struct) -> bytes:
    try:
        body = _encode(message)
    except (TypeError, ValueError, OverflowError) as error:
        raise errors.InvalidInput(f"An argument or option cannot be sent: {error}.") from None
    return _LENGTH.pack(len(body)) + body


class FrameReader(Generic[T]):
    """A reader that turns a stream's chunks back into messages."""

    def __init__(self, kind: type[T] | UnionType) -> None:
        self._decode = _decoder(kind).decode
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[T | Unreadable]:
        buffer = self._buffer
        buffer += chunk
        messages: list[T | Unreadable] = []
        start, size = 0, len(buffer)
        while start + 4 <= size:
            end = start + 4 + _LENGTH.unpack_from(buffer, start)[0]
            if end > size:
                break
            try:
                messages.append(self._decode(buffer[start + 4 : end]))
            except (ValueError, RecursionError) as error:
                messages.append(_unreadable(buffer[start + 4 : end], error))
            start = end
        del buffer[:start]
        return messages


def _unreadable(body: bytearray, error: Exception) -> Unreadable:
    try:
        envelope = msgspec.msgpack.decode(body, type=_Envelope)
    except (ValueError, RecursionError):
        return Unreadable(str(error), 0, PROTOCOL)
    return Unreadable(str(error), envelope.seq, envelope.protocol)


def protocol_error(theirs: int) -> errors.Refused:
    return errors.Refused(
        f"This database is in use by two versions of giveway, with protocols {theirs or 'up to 2'} "
        f"and {PROTOCOL}. Stop the older version's processes, and upgrade them."
    )


def refusal(seq: int, error: errors.GivewayError) -> Reply:
    return Reply(seq, None, (type(error).__name__, str(error)))
