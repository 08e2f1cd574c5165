"""What passes between machines, and finding new rows beside an old open transaction."""

import itertools
from contextlib import closing

import psycopg
import pytest
from support.waiting import LIMIT, until

import giveway
from giveway.coordination.postgres import mailbox
from giveway.coordination.postgres.mailbox import Mailbox
from giveway.store import inbox
from giveway.store.postgres.tunnel_rows import Packet

pytestmark = pytest.mark.on("postgres")

READ = "SELECT pg_stat_get_xact_tuples_returned('{}'::regclass)"


@pytest.fixture
def new_mailbox(app):
    connections, address = [], mailbox.new_address()

    def make(*, is_scheduler=False, is_direct=True):
        connections.append(sql := app.client.db.unpooled())
        sql.can_listen()  # This connects.
        sql._session.is_direct = is_direct
        return Mailbox(sql, address, "other", is_scheduler=is_scheduler)

    yield make
    for sql in connections:
        sql.close()


def exchange(box, *packets):
    arrived = box.exchange(list(packets), is_readable=True)
    box.read_notifications()
    return arrived


def receive(box, count):
    arrived = []
    until(lambda: arrived.extend(exchange(box)) or len(arrived) >= count, f"{count} packets")
    return [(packet.tunnel, packet.data) for packet in arrived]


@pytest.mark.parametrize("is_direct", [True, False])
def test_packets_of_any_size_keep_their_order_both_ways(new_mailbox, is_direct):
    worker = new_mailbox()
    assert exchange(worker) == []  # A worker can be there before its scheduler.
    scheduler = new_mailbox(is_scheduler=True, is_direct=is_direct)
    sizes = [1, 9000, 9000, 5000, 0, 5001, 300_000, 1, 1]
    sent = [(tunnel, b"\xff" * size) for size in sizes for tunnel in (1, 2)]
    for sender, receiver in [(scheduler, worker), (worker, scheduler)]:
        for first, second in zip(sent[::2], sent[1::2], strict=True):
            exchange(sender, Packet(receiver.address, *first), Packet(receiver.address, *second))
        assert receive(receiver, len(sent)) == sent


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_notification_from_another_session_is_no_packet(new_mailbox, db, is_direct):
    scheduler, worker = new_mailbox(is_scheduler=True, is_direct=is_direct), new_mailbox()
    with psycopg.connect(db, autocommit=True) as other:
        for payload in ("1 b3JkZXI=", "1", "", "not a packet"):
            other.execute("SELECT pg_notify(%s, %s)", (f"giveway_{worker.address}", payload))
    sent = [(1, b"small"), (2, b"large" * 2000)]
    exchange(scheduler, *(Packet(worker.address, *each) for each in sent))
    assert receive(worker, len(sent)) == sent


def test_a_busy_scheduler_is_not_notified_and_misses_nothing(new_mailbox, app, monkeypatch):
    monkeypatch.setattr(mailbox, "_POLL_PER_PEER", 10)
    monkeypatch.setattr(mailbox, "_LONGEST_POLL", 0.1)
    scheduler, worker = new_mailbox(is_scheduler=True), new_mailbox()
    numbers = itertools.count(1)
    with closing(app.client.db.unpooled()) as observer:
        observer.listen([scheduler.address])

        def is_silent():
            sent = [(next(numbers), b"report") for _ in range(10)]
            exchange(worker, *(Packet(scheduler.address, *each) for each in sent))
            assert receive(scheduler, len(sent)) == sent
            observer.rows("SELECT 1")
            return not observer.notifications(read=True)

        assert not is_silent()
        until(is_silent, "packets with no notification")


def test_an_old_transactions_start_is_found_and_deleted_rows_are_not_read(app, db, monkeypatch):
    monkeypatch.setattr(inbox, "_SNAPSHOT_EVERY", 0)
    work, reader = app.flow(name="work")(lambda: "done"), inbox.Reader()

    def entries_read():
        with app.client.db.reading() as sql:
            counts = [READ.format(f"giveway_inbox_{index}") for index in ("pkey", "xid")]
            before = sum(sql.rows(count)[0][0] for count in counts)
            assert not reader.has_runs(sql)
            return sum(sql.rows(count)[0][0] for count in counts) - before

    with app.worker(), psycopg.connect(db) as old:
        late = work.options(connection=old).start()
        giveway.gather(work.start_many([{}] * 20))
        assert entries_read() > 20
        assert entries_read() == 1  # This is the open transaction's.
        old.commit()
        assert late.result() == "done"


def test_a_run_that_was_deleted_by_hand_hides_no_other_in_the_inbox(app, db, monkeypatch):
    monkeypatch.setattr(inbox, "AT_ONCE", 4)
    deleted, *others = app.flow(name="work")(lambda: "done").start_many([{}] * 9)
    with psycopg.connect(db) as admin:
        admin.execute("DELETE FROM giveway_runs WHERE id = %s", (deleted.id,))
    with app.worker():
        assert giveway.gather(others, timeout=LIMIT) == ["done"] * 8
