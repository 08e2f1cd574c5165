"""A paused run lends its slot to the child runs that it waits on, and to nothing else."""

import pytest
from support.observing import Meter, has_begun, lent_by, one_after_another
from support.waiting import reaches, until

import giveway

pytestmark = [pytest.mark.on(), pytest.mark.usefixtures("working")]


@pytest.fixture
def waiter(app, latch):
    """A flow in queue q. Once a run of it is told which runs, it waits on them."""
    told = {}

    @app.step
    def listen() -> list[int]:
        while (ids := told.get(giveway.current().run_id)) is None:
            giveway.sleep(0.005)
        return ids

    @app.flow(queue="q")
    def waiter():
        giveway.gather([app.run(run_id) for run_id in listen()])

    waiter.tell = lambda run, *others: told.update({run.id: [other.id for other in others]})
    return waiter


def test_a_child_begins_on_its_parents_slot(app, holding):
    child, gate = holding(queue="q")

    @app.flow(queue="q")
    def parent() -> str:
        return child("lent")

    holder = parent.start()
    [borrower] = until(lambda: app.runs(child, "running"))
    assert holder.status == "blocked"
    assert [run.info()["behind"] for run in (holder, borrower)] == [0, 0]
    assert lent_by(borrower) == holder.id
    gate.open()
    assert holder.result() == "lent"


def test_five_children_take_the_lent_slot_in_turn(app, holding):
    child, gate = holding(queue="q")

    @app.flow(queue="q")
    def parent() -> list[str]:
        return giveway.gather([child.start(tag) for tag in "abcde"])

    holder = parent.start()
    until(lambda: app.runs(child, "running"))
    children = app.runs(child)[::-1]
    assert [run.status for run in children] == ["running"] + ["queued"] * 4
    gate.open()
    assert holder.result() == list("abcde")
    assert one_after_another(*children)
    assert {lent_by(run) for run in children} == {holder.id}


def test_lowered_slots_hold_for_borrowers(app, waiter, holding):
    (first_flow, first_gate), (second_flow, second_gate) = holding(queue="q"), holding(queue="q")
    app.set_slots("q", 2)
    first, second = waiter.start(), waiter.start()
    app.set_slots("q", 1)
    first_need, second_need = first_flow.start(), second_flow.start()

    waiter.tell(first, first_need)
    reaches(first, "blocked")
    assert (second.status, first_need.status) == ("running", "queued")
    waiter.tell(second, second_need)
    reaches(first_need, "running")
    assert lent_by(first_need) == first.id
    assert second_need.status == "queued"

    first_gate.open()
    second_gate.open()
    giveway.gather([first, second])
    assert one_after_another(first, second_need)


def test_a_borrower_lends_on(app, echo):
    @app.flow(queue="q")
    def middle() -> int:
        return echo(7)

    @app.flow(queue="q")
    def top() -> int:
        return middle()

    assert top() == 7
    lowest, between, highest = app.runs()
    assert [lent_by(run) for run in (highest, between, lowest)] == [None, highest.id, between.id]


def test_an_unrelated_run_never_gets_a_lent_slot(waiter, echo):
    holder = waiter.start()
    unrelated, needed = echo.start(), echo.start()
    waiter.tell(holder, needed)
    giveway.gather([holder, unrelated])
    assert lent_by(needed) == holder.id
    assert one_after_another(holder, unrelated)


def test_a_borrower_moves_over_to_make_room(app, waiter, holding):
    flow, _ = holding(queue="q")
    app.set_slots("q", 2)
    wants_both, wants_one = waiter.start(), waiter.start()
    shared, other = flow.start(), flow.start()
    waiter.tell(wants_both, shared, other)
    reaches(shared, "running")
    assert (lent_by(shared), other.status) == (wants_both.id, "queued")
    waiter.tell(wants_one, shared)
    reaches(other, "running")
    assert (lent_by(other), shared.status) == (wants_both.id, "running")


def test_no_slots_means_no_lending_either(app, waiter, echo):
    holder = waiter.start()
    app.set_slots("q", 0)
    needed = echo.start()
    waiter.tell(holder, needed)
    reaches(holder, "blocked")
    assert needed.status == "queued"
    app.set_slots("q", 1)
    holder.result()
    assert lent_by(needed) == holder.id


def test_two_runs_that_each_need_the_others_queue_both_finish(app, latch):
    meters, both_going = {"east": Meter(), "west": Meter()}, latch()

    @app.step
    def occupy():
        with meters[giveway.current().queue].occupied():
            both_going.hold()

    @app.flow
    def visit(then: str | None = None) -> str:
        occupy()
        beyond = visit.options(queue=then)() if then else ""
        occupy()
        return giveway.current().queue + beyond

    runs = [visit.options(queue="east").start("west"), visit.options(queue="west").start("east")]
    assert [run.status for run in runs] == ["running", "running"]
    both_going.open()
    assert giveway.gather(runs) == ["eastwest", "westeast"]
    assert [(meter.peak, meter.visits) for meter in meters.values()] == [(1, 4), (1, 4)]


@pytest.mark.on("sqlite")  # for time's sake
def test_a_flow_calls_itself_a_thousand_deep_on_one_slot(app):
    @app.flow
    def descend(depth: int) -> int:
        return descend(depth - 1) + 1 if depth else 0

    assert descend(1000) == 1000


def test_a_released_run_and_a_child_with_its_key_all_finish(app):
    meter = Meter()

    @app.flow(queue="q", key="shop")
    def releaser():
        giveway.ask("Go on?", release=True)
        meter.visit()

    @app.flow(queue="q", key="shop")
    def keyed():
        meter.visit()

    @app.flow(queue="q")
    def holder():
        keyed()
        meter.visit()

    released = releaser.start()
    reaches(released, "needs_you")
    held = holder.start()
    reaches(held, "blocked")
    assert app.runs(keyed)[0].status == "queued"
    released.answer(True)
    giveway.gather([released, held])
    assert (meter.peak, meter.visits) == (1, 3)


def test_three_generations_finish_on_one_slot(app):
    meter = Meter()
    work = app.step(meter.visit)

    @app.flow
    def family(sizes: list[int]) -> int:
        work()
        children = [family.start(sizes[1:]) for _ in range(sizes[0] if sizes else 0)]
        total = 1 + sum(giveway.gather(children))
        work()
        return total

    assert giveway.gather(family.start_many([{"sizes": [5, 1]}] * 3)) == [11, 11, 11]
    assert (meter.peak, meter.visits) == (1, 66)


def test_a_wait_keeps_the_slot_unless_it_releases(app, echo):
    @app.flow(queue="q")
    def asker():
        giveway.ask("Keeping the slot?")
        giveway.sleep(3600, release=True)

    run = asker.start()
    reaches(run, "needs_you")
    behind = echo.start(5)
    assert not has_begun(behind)
    run.answer(True)
    assert behind.result() == 5
    assert run.status == "blocked"


def test_a_wait_that_would_close_a_loop_raises_in_the_waiting_run(app, waiter):
    app.set_slots("q", 2)
    first, second = waiter.start(), waiter.start()
    waiter.tell(first, second)
    reaches(first, "blocked")
    waiter.tell(second, first)
    with pytest.raises(giveway.RunFailed, match=f"loop.*run {first.id}"):
        second.result()


def test_a_ready_run_begins_at_once_behind_ten_thousand_that_cannot(app, latch):
    gate = latch()
    hold = app.step(gate.hold)

    @app.flow(slots=2, key="{shop}")
    def sync(shop: str) -> str:
        if shop == "busy":
            hold()
        return shop

    backlog = sync.start_many([{"shop": "busy"}] * 10_001)
    ready = sync.start("free")
    assert has_begun(ready)
    assert ready.result() == "free"
    assert not has_begun(backlog[1])
