"""`step_key` depends on the step, its arguments and how often those have come, and nothing else."""

import asyncio
import hashlib
from collections import Counter

import pytest

import giveway
from giveway.store import schema

pytestmark = pytest.mark.on()


class Erp:
    """Honours idempotency keys. Booking A fails once, and so does the answer to B's invoice."""

    def __init__(self, app):
        self.invoices, self.faults = {}, {"book A", "invoice B"}

        @app.step
        def book(order: str) -> None:
            self.fail_once(f"book {order}")

        @app.step
        def invoice(order: str) -> None:
            self.invoices.setdefault(giveway.current().step_key, order)
            self.fail_once(f"invoice {order}")

        self.book, self.invoice = book, invoice

    def fail_once(self, call):
        if call in self.faults:
            self.faults.remove(call)
            raise ConnectionError(call)


def sync_each(work):
    failed = []
    for order in "AB":
        try:
            work(order)
        except (ConnectionError, giveway.ShellFailed):
            failed.append(order)
    assert not failed


@pytest.mark.parametrize("retry", [{}, {"from_step": "book"}, {"fresh": True}], ids=str)
def test_a_key_stays_when_a_retry_makes_further_calls_before_it(app, retry):
    erp = Erp(app)

    @app.flow
    def sync():
        sync_each(lambda order: (erp.book(order), erp.invoice(order)))

    with app.worker():
        with pytest.raises(giveway.RunFailed):
            sync()
        app.run(1).retry(**retry).result()
    assert list(erp.invoices.values()) == ["B", "A"]


def test_a_key_stays_when_async_branches_come_in_another_order(app):
    erp = Erp(app)

    @app.flow(retries=1, backoff=0)
    async def sync():
        has_booked = asyncio.Event()

        async def one(order):
            await erp.book.acall(order)
            if order == "B" and giveway.current().attempt > 1:
                await has_booked.wait()
            has_booked.set()
            await erp.invoice.acall(order)

        assert not any(await asyncio.gather(one("A"), one("B"), return_exceptions=True))

    sync()
    assert list(erp.invoices.values()) == ["B", "A"]


def test_a_commands_key_stays_too(app, tmp_path):
    erp = Erp(app)
    line = 'echo "$order $GIVEWAY_STEP_KEY" >> keys; test $attempt = 2'

    @app.flow(retries=1, backoff=0)
    def sync():
        (tmp_path / "attempt").write_text(str(giveway.current().attempt))
        command = f"attempt=$(cat attempt); {line}"
        sync_each(lambda order: (erp.book(order), giveway.sh(command, {"order": order}, tmp_path)))

    sync()
    first, other, again = (tmp_path / "keys").read_text().splitlines()
    assert (first[0], other[0], again) == ("B", "A", first)
    assert first[2:] != other[2:]


@pytest.mark.parametrize("on", ["thread", "process"])
def test_equal_calls_have_a_key_each_and_a_failed_one_keeps_its_own(app, tmp_path, on):
    keys = tmp_path / "keys"

    @app.step(on=on)
    def charge(amount: int) -> None:
        is_first = not keys.exists()
        with keys.open("a") as file:
            print(giveway.current().step_key, file=file)
        if is_first:
            raise ConnectionError

    @app.flow(retries=1, backoff=0)
    def pay():
        sync_each(lambda _: charge(5))

    pay()
    failed, done, again = keys.read_text().split()
    assert failed == again != done


def test_the_key_of_a_cleanup_goes_by_what_it_cleans_up(app):
    erp, keys = Erp(app), {}

    @app.step
    def release(order: str) -> None:
        keys.setdefault(giveway.current().step_key, []).append(order)

    @app.step(cleanup=release)
    def lock(order: str) -> str:
        return order

    @app.flow(retries=1, backoff=0)
    def sync():
        for order in "BA":
            erp.book(order)
            lock(order)

    sync()
    assert list(keys.values()) == [["B", "B"], ["A"]]


def test_a_run_that_began_in_an_older_format_keeps_its_keys(app):
    keys, faults = [], Counter("B")

    @app.step
    def invoice(order: str) -> None:
        keys.append(giveway.current().step_key)
        faults.subtract(order)
        assert faults[order]

    @app.flow
    def sync():
        invoice("A")
        invoice("B")

    with pytest.raises(giveway.RunFailed):
        sync()
    with app.client.db.writing() as sql:
        sql.run("UPDATE giveway_outcomes SET digest = substr(digest, 1, 16)")
        (arguments,) = sql.row("SELECT digest FROM giveway_outcomes WHERE name = 'invoice#2'")
    with app.worker():
        app.run(1).retry().result()
    call = f"{app.client.read(schema.database_id)} 1 invoice#2 {arguments}"
    assert keys[-1] == hashlib.blake2b(call.encode(), digest_size=16).hexdigest()
