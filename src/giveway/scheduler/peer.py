"""Whoever sends requests: a client, or a worker."""

from giveway.common.wire import Downstream, Request


class Peer:
    def __init__(self) -> None:
        self.outbox: list[Downstream] = []
        self.client = 0  # set by its first command


Batch = list[tuple[Peer, Request]]
