"""Workers declare settings. A process on other code that only starts runs changes none."""

import pytest

import giveway
from giveway.operations.views import flows, queues
from giveway.store import catalog, schedules

pytestmark = pytest.mark.on()


@pytest.fixture
def release(db):
    """Makes an app on the same database, as one release of the code declares it."""
    apps = []

    def make(slots, **options):
        apps.append(app := giveway.App(db))
        app.queue("erp", slots=slots)
        app.flow(name="push", **{"queue": "erp", **options})(lambda: giveway.current().queue)
        app.flow(name="own", slots=slots)(lambda: None)
        app.flow(name=f"only in {slots}")(lambda: "ran")
        return app

    yield make
    for app in apps:
        app.client.close()


def settings(app):
    with app.client.reading() as sql:
        stored, slots = catalog.flows(sql), catalog.queues(sql)
        specs = [stored["default", name].spec for name in ("push", "own")]
        return specs, slots["default", "erp"], slots["default", "own"], [*schedules.every(sql)]


def slots(app):
    return app.client.read(queues.get, "default", "erp")["slots"]


def older(release):
    options = {"cron": "0 4 * * *", "webhook": "OLD_SECRET", "retries": 7, "on_busy": "skip"}
    return release(4, queue="legacy", priority=3, version="0", **options)


def test_no_call_of_a_client_changes_what_a_worker_declared(release):
    app = release(1, cron="0 3 * * *", webhook="SECRET")
    with app.worker():
        declared = settings(app)
        older(release).flows["own"].start().result()
        older(release).tasks.list()
        assert settings(app) == declared
    older(release).flows["push"].start()
    assert older(release).flows["push"].status == "queued"
    assert settings(app) == declared


def test_a_plain_call_changes_nothing_that_a_live_worker_declares(release):
    app = release(1)
    with app.worker():
        declared = settings(app)
        assert older(release).flows["only in 4"]() == "ran"
        assert settings(app) == declared


def test_the_slots_of_a_worker_that_stays_outlast_a_passing_one(release):
    app = release(1)
    with app.worker():
        with release(4).worker():
            assert slots(app) == 4
        assert slots(app) == 1


def test_a_halted_queue_stays_halted_whatever_is_declared(release):
    app = release(1)
    app.set_slots("erp", 0)
    release(2).flows["own"].start()
    release(3).flows["own"]()
    with release(4).worker():
        assert slots(app) == 0
    app.set_slots("erp", 1)
    assert slots(app) == 1


def test_only_a_workers_edit_ends_another_live_change(release):
    app = release(1)
    app.set_slots("erp", 7)
    release(2).flows["own"]()
    with app.worker():
        assert slots(app) == 7
    with release(3).worker():
        assert slots(app) == 3


def test_a_script_with_no_worker_gets_its_edits(release):
    release(1, version="1").flows["push"]()
    edited = release(5, queue="new", version="2")
    run = edited.tasks.create("Push", "push").dispatch()
    assert (run.info()["version"], edited.flows["push"]()) == ("2", "new")
    assert (slots(edited), edited.client.read(flows.get, "default", "push")["queue"]) == (5, "new")


def test_a_task_gets_the_options_of_the_live_worker(release):
    with release(1).worker():
        assert older(release).tasks.create("Push", "push").dispatch().result() == "erp"


def test_task_run_uses_the_version_in_the_file(site):
    code = "import giveway\napp = giveway.App()\n@app.flow(version='{0}')\ndef work(): return {0}\n"
    site.write("flows.py", code.format(1))
    site.cli("task", "add", "Work", "--flow", "work")
    site.write("flows.py", code.format(22))
    assert site.json("task", "run", "1")["result"] == 22
