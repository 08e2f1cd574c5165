"""A worker's reports that no scheduler has answered yet. They are sent again to the next one."""

from collections import deque
from collections.abc import Callable

import msgspec

from giveway.common import reports
from giveway.common.wire import PROTOCOL, Reply, Request

HELLO = 0  # its sequence number, on every connection

OnReply = Callable[[Reply], None]


class Outbox:
    def __init__(self) -> None:
        self._seq = HELLO
        self._told: deque[Request] = deque()
        self._asked: dict[int, tuple[Request, OnReply]] = {}

    def request(self, report: reports.AnyReport) -> Request:
        self._seq += 1
        return Request(self._seq, report, 0, False, PROTOCOL)

    def keep(self, request: Request, on_reply: OnReply | None) -> None:
        if on_reply is None:
            self._told.append(request)
        else:
            self._asked[request.seq] = request, on_reply

    def settle(self, reply: Reply) -> None:
        """A reply also settles the earlier reports that nobody waits for."""
        told = self._told
        while told and told[0].seq <= reply.seq:
            told.popleft()
        if (asked := self._asked.pop(reply.seq, None)) is not None:
            asked[1](reply)

    def greeting(self, hello: reports.Hello) -> list[Request]:
        """The first requests of a connection."""
        asked = [request for request, _ in list(self._asked.values())]
        unsettled = sorted([*self._told, *asked], key=lambda request: request.seq)
        bodies = (request.body for request in unsettled)
        ended = {b.run_id: b.epoch for b in bodies if type(b) in (reports.Finish, reports.HandBack)}  # type: ignore[union-attr]
        hello = msgspec.structs.replace(hello, held=ended | hello.held)
        return [Request(HELLO, hello, 0, False, PROTOCOL), *unsettled]
