"""Sends and receives the packets of one address, by the cheapest way that its peer allows.

PostgreSQL wakes every session that listens for each transaction that notifies, whatever the
channel. So the scheduler sends a batch's packets in one transaction, inside the notifications
themselves. The others write rows, and do not notify while the scheduler says that it polls.

Any role may notify any channel, so a packet in a notification counts only if it comes from the
scheduler's own session. A scheduler behind a pooler has none, and writes rows too.
"""

import os
import time
from base64 import b64decode, b64encode
from collections import deque

from giveway.store.postgres import leases, tunnel_rows
from giveway.store.postgres.connection import Connection, Notification
from giveway.store.postgres.tunnel_rows import Packet

SLOW_POLL = 1.0  # seconds
# Where LISTEN does not work, the interval grows from the first, after traffic, to the second.
_FAST_POLL, _IDLE_POLL = 0.002, 0.1

_INLINE = "n"  # An address that ends so can take packets in the order of their notifications.
_MAX_INLINE = 5000  # A notification holds 8,000 bytes, and these grow by a third in Base64.

_POLLING = 0  # A packet with this tunnel number says that its sender is polling.
_WINDOW = 0.25  # Traffic is counted, and polling is announced, every so many seconds.
# Each reply wakes every peer's session, so the polls are further apart the more peers there are.
_POLL_PER_PEER, _LONGEST_POLL = 0.00025, 0.005


def new_address() -> str:
    return os.urandom(8).hex()


class Mailbox:
    def __init__(
        self, sql: Connection, scheduler: str, channel: str, *, is_scheduler: bool
    ) -> None:
        """Register the scheduler's address, or a new one as its peer. Also listen on `channel`."""
        self._sql, self._scheduler, self._channel = sql, scheduler, channel
        is_direct = sql.can_listen()
        self.address = scheduler if is_scheduler else new_address() + (_INLINE if is_direct else "")
        tunnel_rows.register(sql, self.address, is_direct=is_direct)
        self._scheduler_pid: int | None = None
        self.listener = sql.listen([self.address, channel])
        self.is_notified = self.has_polled = False  # These describe the last exchange.
        self._renew_at = time.monotonic() + leases.length()
        self._next_poll, self._interval = 0.0, _FAST_POLL
        self._notices: list[Notification] = []
        self._snapshot: str | None = None
        self._rows: deque[Packet] = deque()  # These wait for their notifications.
        self._peer_polls_until = 0.0
        self._senders: list[str] = []  # It has one for each packet of the present window.
        self._window_ends = self._busy_until = self._next_busy_poll = 0.0
        self._busy_interval = _LONGEST_POLL

    def due_at(self) -> float:
        """Return when to exchange, if nothing has happened by then."""
        if self._notices:
            return 0.0
        is_busy = self._next_busy_poll < self._busy_until
        return min(self._next_poll, self._next_busy_poll) if is_busy else self._next_poll

    def exchange(self, packets: list[Packet], *, is_readable: bool) -> list[Packet]:
        """Send the packets, and return those that have arrived. `is_readable` is of `listener`."""
        sql, now = self._sql, time.monotonic()
        if now > self._renew_at:
            tunnel_rows.renew(sql, self.address)
            self._renew_at = now + leases.length()
        notices = self._notices + sql.notifications(read=is_readable)
        own = [notice for notice in notices if notice.channel == self.address]
        self.is_notified = any(notice.channel == self._channel for notice in notices)
        self.has_polled = now >= self._next_poll
        self._send(packets + self._announcements(now), now)
        if self.address.endswith(_INLINE):
            arrived = self._from_scheduler(own) if own or self.has_polled else []
        elif own or self.has_polled or self._next_busy_poll <= now < self._busy_until:
            arrived = self._take()
            self._senders += (packet.peer for packet in arrived)
            self._next_busy_poll = now + self._busy_interval
        else:
            arrived = []
        sql.send_pending()
        self._interval = _FAST_POLL if packets or arrived else min(self._interval * 1.2, _IDLE_POLL)
        if self.has_polled or (packets and self.listener is None):
            self._next_poll = now + (self._interval if self.listener is None else SLOW_POLL)
        if any(packet.tunnel == _POLLING for packet in arrived):
            self._peer_polls_until = now + 2 * _WINDOW
        return [packet for packet in arrived if packet.tunnel != _POLLING]

    def read_notifications(self) -> None:
        """Call this before waiting: one that came with a query's result has left the socket."""
        self._notices = self._sql.notifications(read=False)

    def close(self) -> None:
        tunnel_rows.unregister(self._sql, self.address)

    def _send(self, packets: list[Packet], now: float) -> None:
        rows, notices = [], []
        for packet in packets:
            peer, tunnel, data = packet
            is_inline = peer.endswith(_INLINE) and self.listener is not None
            if is_inline and len(data) <= _MAX_INLINE:
                notices.append((peer, f"{tunnel} {b64encode(data).decode()}"))
                continue
            rows.append(packet)
            if is_inline or now >= self._peer_polls_until:
                # The server would deliver equal notifications of one transaction only once.
                notices.append((peer, str(tunnel)))
        tunnel_rows.add(self._sql, self.address, rows)
        tunnel_rows.notify(self._sql, notices)

    def _take(self) -> list[Packet]:
        packets, self._snapshot = tunnel_rows.take(self._sql, self.address, self._snapshot)
        return packets

    def _from_scheduler(self, notices: list[Notification]) -> list[Packet]:
        if self._scheduler_pid is None:
            self._scheduler_pid = tunnel_rows.pid_of(self._sql, self._scheduler)
        if (pid := self._scheduler_pid) is None:
            return []  # It registers before it sends anything.
        if not pid:
            return self._take()
        if self.has_polled:
            self._rows += self._take()  # It also finds out if the address has gone.
        return [self._packet_of(notice.payload) for notice in notices if notice.pid == pid]

    def _packet_of(self, payload: str) -> Packet:
        if " " in payload:
            tunnel, data = payload.split(" ")
            return Packet(self._scheduler, int(tunnel), b64decode(data))
        if not self._rows:
            self._rows += self._take()
        return self._rows.popleft()

    def _announcements(self, now: float) -> list[Packet]:
        """Begin or go on polling if packets come faster than polls would, and tell the senders."""
        if now < self._window_ends:
            return []
        elapsed, count, peers = (
            now - self._window_ends + _WINDOW,
            len(self._senders),
            {*self._senders},
        )
        self._window_ends, self._senders = now + _WINDOW, []
        interval = min(len(peers) * _POLL_PER_PEER, _LONGEST_POLL)
        if count * interval <= elapsed or self.listener is None:
            return []
        # A packet that is later still waits for the slow poll.
        self._busy_interval, self._busy_until = interval, now + 4 * _WINDOW
        return [Packet(peer, _POLLING, b"") for peer in peers]
