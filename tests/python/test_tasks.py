"""The board, the Wait, plans and questions."""

from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator
from support.observing import lent_by, one_after_another
from support.waiting import reaches, until

import giveway


class Booking(BaseModel):
    day: date

    @field_validator("day")
    @classmethod
    def is_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("we are closed at weekends")
        return day


@pytest.fixture
def chore(app):
    """A flow for tasks, which answers its task's title."""
    return app.flow(name="chore")(lambda: giveway.current().task.title)


def test_a_run_finds_work_and_lends_its_slot_to_it_once(app, chore):
    waited_on = []

    @app.flow
    def holder():
        mine = giveway.current().task
        app.tasks.create("Migrate", chore, blocks=[mine])
        mine.blocked_by(app.tasks.create("Sign off"))
        waited_on.extend(task.title for task in giveway.wait_for_blockers())

    with app.worker():
        task = app.tasks.create("Release", holder)
        run = task.dispatch()
        assert task.dispatch() == run
        reaches(run, "needs_you")
        _, migrate, sign_off = app.tasks.list()
        assert migrate.run.result() == "Migrate"
    sign_off.done()
    with app.worker():
        run.result()
    assert waited_on == ["Migrate", "Sign off"]
    assert lent_by(migrate.run) == run.id
    assert (len(app.runs()), len(app.tasks.list(done=True)), len(app.tasks.list())) == (2, 3, 3)


def test_a_replay_does_not_repeat_what_was_undone_since(app):
    errand, extra = app.tasks.create("Errand"), app.tasks.create("Extra")

    @app.flow
    def flow():
        errand.done()
        extra.follows(errand)
        giveway.ask("Go on?")

    with app.worker():
        run = flow.start()
        reaches(run, "needs_you")
    errand.reopen()
    extra.follows(errand, remove=True)
    errand.follows(extra)
    run.answer(True)
    with app.worker():
        run.result()
    assert not errand.is_done


def test_a_loop_is_refused_and_spelled_out(app):
    first = app.tasks.create("First")
    second = app.tasks.create("Second", blocked_by=[first])
    with pytest.raises(giveway.Deadlock, match=r"First.*Second|Second.*First"):
        app.tasks.create("Third", follows=[second], blocks=[first])
    with pytest.raises(giveway.InvalidInput, match="cannot block itself"):
        first.blocks(first)
    assert app.tasks.list() == [first, second]


def test_a_tasks_parameters_are_checked_when_it_is_made(app, echo):
    with pytest.raises(giveway.InvalidInput, match="valid integer"):
        app.tasks.create("Echo", echo, {"value": "loud"})
    with pytest.raises(giveway.NotFound, match="Did you mean 'echo'"):
        app.tasks.create("Echo", "ecko")
    assert app.tasks.list() == []


@pytest.mark.usefixtures("working")
class TestWithAWorker:
    @pytest.mark.parametrize("parallel", [False, True])
    def test_a_plan_runs_its_steps_after_what_they_follow(self, app, chore, parallel):
        @app.flow
        async def planner() -> list[str]:
            return [task.title for task in await giveway.arun_steps(parallel)]

        app.set_defaults(flow=chore)
        plan = app.tasks.create("Plan", planner, branch="feature/x")
        ship, build = (app.tasks.create(title, parent=plan) for title in ("Ship", "Build"))
        ship.follows(build)
        assert sorted(plan.dispatch().result()) == ["Build", "Ship"]
        assert one_after_another(build.run, ship.run)
        assert ship.run.info()["queue"] == "feature/x"
        assert app.tasks.list(parent=plan, done=True) == [ship, build]
        assert plan.is_done

    def test_a_failed_blocker_needs_a_person_until_it_is_dispatched_again(self, app):
        divisors = [1, 0]
        shaky = app.flow(name="shaky")(lambda: 1 / divisors.pop())

        @app.flow
        async def holder():
            app.tasks.create("Shaky", shaky, blocks=[giveway.current().task])
            await giveway.await_for_blockers()

        run = app.tasks.create("Holder", holder).dispatch()
        reaches(run, "needs_you")
        assert run.why().cause == "person"
        app.tasks.list()[1].dispatch()
        run.result()
        assert divisors == []

    def test_a_wait_can_time_out(self, app):
        @app.flow
        def holder():
            app.tasks.create("Never", blocks=[giveway.current().task])
            giveway.wait_for_blockers(timeout=0.02)

        with pytest.raises(giveway.RunFailed, match=r"TimeoutError.*within 0\.02 s"):
            app.tasks.create("Holder", holder).dispatch().result()

    def test_an_answer_is_checked_against_the_type_and_its_validators(self, app):
        run = app.flow(name="flow")(lambda: giveway.ask("When?", Booking).day.day).start()
        reaches(run, "needs_you")
        with pytest.raises(giveway.InvalidInput, match="no answer to 'When"):
            run.answer("tomorrow")
        run.answer({"day": date(2024, 6, 1)})
        assert "closed at weekends" in until(lambda: run.info()["question"])["refusal"]
        run.answer(Booking(day=date(2024, 6, 3)))
        assert run.result() == 3


def test_each_question_is_asked_once_and_an_old_one_takes_no_answer(app):
    @app.flow
    def flow() -> list:
        return [giveway.ask("Size?", Literal["S", "L"]), giveway.ask("Count?", int)]

    with app.worker():
        run = flow.start()
        first = until(lambda: run.info()["question"])["name"]
    run.answer("L", first)
    with app.worker():
        assert until(lambda: run.info()["question"])["question"] == "Count?"
        with pytest.raises(giveway.Refused, match="is not the open one"):
            run.answer(1, first)
        run.answer(2)
        assert run.result() == ["L", 2]
    with pytest.raises(giveway.Refused, match="no open question"):
        run.answer(3)
    answers = [event.data for event in run.events() if event.kind == "answered"]
    assert ["(Python)" in answer["by"] for answer in answers] == [True, True]
