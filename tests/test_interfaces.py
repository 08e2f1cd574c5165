"""Each call has the same outcome through Python, the command line, HTTP and MCP."""

import json
import shlex
import time
from string import Template
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import parse_qs

import pytest
from support.agent import connected
from support.cli import in_process
from support.server import serving
from support.waiting import reaches

from giveway import Deadlock, File, InvalidInput, NotFound, Refused

FLOWS = """
import giveway
app = giveway.App()
app.queue("shut", slots=0)

@app.flow(queue="shut")
def count(number: int = 1) -> int:
    return number

@app.flow(queue="shut")
def take(file: giveway.File) -> None: ...

@app.flow(queue="open", slots=50)
def ask() -> int:
    return giveway.ask("How many?", int)

@app.step
def word(text: str = "hello") -> str:
    return text

@app.flow(queue="open")
def greet() -> str:
    return word()

@app.flow(queue="open")
def listen(name: str) -> int:
    return giveway.wait_for(name, int)
"""
STATUSES = {InvalidInput: (2, 422), NotFound: (1, 404), Refused: (1, 409), Deadlock: (1, 409)}


class Things(dict):
    """Makes each thing that a row names on first use, so that no two calls share one."""

    def __init__(self, app):
        self.app, self.count = app, app.flows["count"]

    def __missing__(self, name):
        self[name] = getattr(self, f"new_{name}")().id
        return self[name]

    def new_queued(self):
        return [self.count.start(), self.count.start()][1]

    def new_delayed(self):
        return self.count.options(delay="1h").start()

    def new_mapped(self):
        mapping = {"word": {"dispatcher": "word", "config": {"text": "hey"}}}
        run = self.app.flows["greet"].options(jdm=mapping, keep_jdm=True).start()
        assert run.result(30) == "hey"
        return SimpleNamespace(id="greet")

    def new_stopped(self):
        (run := self.count.start()).stop()
        return run

    def new_filed(self):
        return self.app.flows["take"].start(File(b"[]", "list.json"))

    def new_labelled(self):
        self.count.options(labels={"of": (task := self.new_task()).id}).start()
        return task

    def new_halted(self):
        (task := self.new_task()).dispatch().stop()
        return task

    def new_asking(self):
        reaches(run := self.app.flows["ask"].start(), "needs_you")
        return run

    def new_listening(self):
        run = self.app.flows["listen"].start(f"after/{self['task']}")
        reaches(run, "blocked")
        return run

    def new_task(self):
        return self.app.tasks.create("First", "count")

    def new_blocked(self):
        return self.app.tasks.create("Second", "count", blocked_by=[self["task"]])

    def new_other(self):
        return self.new_task()

    def new_finished(self):
        (task := self.new_task()).done()
        return task

    def new_schedule(self):
        name = f"s/{time.monotonic_ns()}"
        self.app.schedules.set(name, "count", "@yearly")
        return SimpleNamespace(id=name)

    def new_paused(self):
        self.app.schedules.pause(self["schedule"])
        return SimpleNamespace(id=self["schedule"])

    def schedule(self, *fields):
        return [self.app.schedules.get(self["schedule"])[field] for field in fields]

    def new_cursor(self):
        number = self.new_task()  # Its id gives each call a name of its own.
        self.app.state.set(f"cursor/{number.id}", 5)
        return number

    def cursor(self):
        return f"cursor/{self['cursor']}"

    def run(self, name):
        return self.app.run(self[name])

    def task(self, name):
        return self.app.tasks.get(self[name])

    def newest_run(self, *fields):
        return [self.app.runs(limit=1)[0].info()[field] for field in fields]

    def newest_task(self, *fields):
        return [self.app.tasks.list()[-1].info()[field] for field in fields]


class Row(NamedTuple):
    python: object
    cli: str
    http: str
    mcp: str | None  # An agent may not stop, retry, answer or change what exists.
    outcome: object  # It is an error's class and cause, or a check of what was stored.


def listed(reply):
    """Return the ids in a table, a page or a list of handles."""
    if isinstance(reply, str):
        return [int(line.split()[0]) for line in reply.splitlines()[1:]]
    return [it["id"] for it in reply["items"]] if "items" in reply else [it.id for it in reply]


START, ADD = "POST /projects/default/flows/count/start", "POST /projects/default/tasks"
SCHEDULES = "/projects/default/schedules"
TABLE = {
    "start": Row(
        lambda t: t.count.options(priority=3).start(number=7),
        "start count number=7 --priority 3",
        START + ' {"params": {"number": 7}, "priority": 3}',
        'start_flow {"flow": "count", "params": {"number": 7}, "priority": 3}',
        lambda t: t.newest_run("params", "priority", "status") == [{"number": 7}, 3, "queued"],
    ),
    "start with a misspelt parameter": Row(
        lambda t: t.count.start(nmuber=7),
        "start count nmuber=7",
        START + ' {"params": {"nmuber": 7}}',
        'start_flow {"flow": "count", "params": {"nmuber": 7}}',
        (InvalidInput, "Did you mean 'number'?"),
    ),
    "start with a wrong type": Row(
        lambda t: t.count.start(number="many"),
        "start count number=many",
        START + ' {"params": {"number": "many"}}',
        'start_flow {"flow": "count", "params": {"number": "many"}}',
        (InvalidInput, "valid integer"),
    ),
    "start with too high a priority": Row(
        lambda t: t.count.options(priority=10**12).start(),
        "start count --priority 1000000000000",
        START + ' {"priority": 1000000000000}',
        'start_flow {"flow": "count", "priority": 1000000000000}',
        (InvalidInput, "priority must be a whole number from"),
    ),
    "start with labels": Row(
        lambda t: t.count.options(labels={"order": 7}).start(),
        "start count --label order=7",
        START + ' {"labels": {"order": 7}}',
        'start_flow {"flow": "count", "labels": {"order": 7}}',
        lambda t: t.newest_run("labels") == [{"order": "7"}],
    ),
    "start with a blank label": Row(
        lambda t: t.count.options(labels={" ": "7"}).start(),
        "start count --label ' =7'",
        START + ' {"labels": {" ": "7"}}',
        'start_flow {"flow": "count", "labels": {" ": "7"}}',
        (InvalidInput, "A label's name must be"),
    ),
    "search": Row(
        lambda t: t.app.runs(label={"of": t["labelled"]}, since="2h"),
        "runs --label of=$labelled --since 2h",
        "GET /runs?label=of=$labelled&since=2h",
        'list_runs {"label": {"of": $labelled}, "since": "2h"}',
        lambda t: listed(t.reply) == [t.app.runs(limit=1)[0].id],
    ),
    "search since no time": Row(
        lambda t: t.app.runs(since="soon"),
        "runs --since soon",
        "GET /runs?since=soon",
        'list_runs {"since": "soon"}',
        (InvalidInput, "since must be a time"),
    ),
    "stop in bulk": Row(
        lambda t: t.app.stop_runs(label={"of": t["labelled"]}),
        "stop --label of=$labelled",
        'POST /runs/stop {"label": {"of": $labelled}}',
        None,
        lambda t: [run.status for run in t.app.runs(label={"of": t["labelled"]})] == ["stopped"],
    ),
    "stop ended runs in bulk": Row(
        lambda t: t.app.stop_runs(status="done"),
        "stop --status done",
        'POST /runs/stop {"status": "done"}',
        None,
        (InvalidInput, "Only a live run can be stopped"),
    ),
    "retry in bulk": Row(
        lambda t: t.app.retry_runs(status="stopped", task_id=t["halted"]),
        "retry --status stopped --task $halted",
        'POST /runs/retry {"status": ["stopped"], "task_id": $halted}',
        None,
        lambda t: [run.status for run in t.app.runs(task_id=t["halted"])] == ["queued"],
    ),
    "retry in bulk with no filter": Row(
        lambda t: t.app.retry_runs(label={}),
        "retry --project default",
        'POST /runs/retry {"label": []}',
        None,
        (InvalidInput, "Say which runs to retry"),
    ),
    "stop": Row(
        lambda t: t.run("queued").stop(),
        "stop --run $queued",
        "POST /runs/$queued/stop",
        None,
        lambda t: t.run("queued").status == "stopped",
    ),
    "stop an ended run": Row(
        lambda t: t.run("stopped").stop(),
        "stop --run $stopped",
        "POST /runs/$stopped/stop",
        None,
        lambda t: len(t.run("stopped").attempts()) == 1,
    ),
    "stop no run": Row(
        lambda t: t.app.run(999_999).stop(),
        "stop --run 999999",
        "POST /runs/999999/stop",
        None,
        (NotFound, "There is no run 999999."),
    ),
    "retry": Row(
        lambda t: t.run("stopped").retry(fresh=True),
        "retry $stopped --fresh",
        'POST /runs/$stopped/retry {"fresh": true}',
        None,
        lambda t: [each["kind"] for each in t.run("stopped").attempts()] == ["start", "fresh"],
    ),
    "retry in two ways": Row(
        lambda t: t.run("stopped").retry(fresh=True, from_step="x"),
        "retry $stopped --fresh --from-step x",
        'POST /runs/$stopped/retry {"fresh": true, "from_step": "x"}',
        None,
        (InvalidInput, "either fresh or from a step"),
    ),
    "retry a live run": Row(
        lambda t: t.run("queued").retry(),
        "retry $queued",
        "POST /runs/$queued/retry",
        None,
        (Refused, "is queued"),
    ),
    "bump": Row(
        lambda t: t.run("queued").bump(),
        "bump $queued",
        "POST /runs/$queued/bump",
        None,
        lambda t: t.run("queued").info()["behind"] == 1,
    ),
    "bump and end a delay": Row(
        lambda t: t.run("delayed").bump(now=True),
        "bump $delayed --now",
        'POST /runs/$delayed/bump {"now": true}',
        None,
        lambda t: t.run("delayed").info()["not_before"] is None,
    ),
    "end the delay of a run that has begun": Row(
        lambda t: t.run("asking").bump(now=True),
        "bump $asking --now",
        'POST /runs/$asking/bump {"now": true}',
        None,
        (Refused, "Only a queued run can be bumped."),
    ),
    "remove a kept mapping": Row(
        lambda t: t.app.flows["greet"].unmap(),
        "unmap $mapped",
        "DELETE /projects/default/flows/greet/jdm",
        None,
        lambda t: t.app.flows["greet"].start().result(30) == "hello",
    ),
    "bump a run that has begun": Row(
        lambda t: t.run("asking").bump(),
        "bump $asking",
        "POST /runs/$asking/bump",
        None,
        (Refused, "Only a queued run can be bumped."),
    ),
    "answer": Row(
        lambda t: t.run("asking").answer(5),
        "answer $asking 5",
        'POST /runs/$asking/answer {"value": 5}',
        None,
        lambda t: t.run("asking").result(30) == 5,
    ),
    "answer with a wrong type": Row(
        lambda t: t.run("asking").answer("many"),
        "answer $asking many",
        'POST /runs/$asking/answer {"value": "many"}',
        None,
        (InvalidInput, "no answer to 'How many?': 'many' is not of type 'integer'."),
    ),
    "answer no question": Row(
        lambda t: t.run("queued").answer(5),
        "answer $queued 5",
        'POST /runs/$queued/answer {"value": 5}',
        None,
        (Refused, "has no open question: it is queued."),
    ),
    "signal": Row(
        lambda t: t.app.signal(f"after/{t['task']}", 5, str(t["listening"])),
        "signal after/$task 5 --idempotency-key $listening",
        'POST /projects/default/signals {"name": "after/$task", "value": 5}',
        'send_signal {"name": "after/$task", "value": 5}',
        lambda t: t.run("listening").result(30) == 5,
    ),
    "signal with a wrong type": Row(
        lambda t: t.app.signal(f"after/{t['task']}", "many"),
        "signal after/$task many --idempotency-key $listening",
        'POST /projects/default/signals {"name": "after/$task", "value": "many"}',
        'send_signal {"name": "after/$task", "value": "many"}',
        (InvalidInput, "'many' is not of type 'integer'. The run goes on waiting"),
    ),
    "list files": Row(
        lambda t: t.run("filed").files(),
        "files $filed",
        "GET /runs/$filed/files",
        None,
        lambda t: t.run("filed").files() == [File(b"[]", "list.json")],
    ),
    "list the files of no run": Row(
        lambda t: t.app.run(999_999).files(),
        "files 999999",
        "GET /runs/999999/files",
        None,
        (NotFound, "There is no run 999999."),
    ),
    "download": Row(
        lambda t: t.run("filed").file("list.json").read_bytes(),
        "download $filed list.json",
        "GET /runs/$filed/files/list.json",
        None,
        lambda t: t.run("filed").file("list.json").read_text() == "[]",
    ),
    "download a misspelt name": Row(
        lambda t: t.run("filed").file("lsit.json"),
        "download $filed lsit.json",
        "GET /runs/$filed/files/lsit.json",
        None,
        (NotFound, "Did you mean 'list.json'?"),
    ),
    "explain no run": Row(
        lambda t: t.app.run(999_999).why(),
        "why 999999",
        "GET /runs/999999/why",
        'why {"run_id": 999999}',
        (NotFound, "There is no run 999999."),
    ),
    "set a schedule": Row(
        lambda t: t.app.schedules.set(
            t["schedule"], "count", "@yearly", None, {"number": 2}, "all"
        ),
        "schedule set $schedule count @yearly number=2 --catch-up all",
        f"PUT {SCHEDULES}/$schedule "
        '{"flow": "count", "cron": "@yearly", "params": {"number": 2}, "catch_up": "all"}',
        None,
        lambda t: t.schedule("params", "catch_up") == [{"number": 2}, "all"],
    ),
    "set a wrong cron line": Row(
        lambda t: t.app.schedules.set("new", "count", "61 * * * *"),
        "schedule set new count '61 * * * *'",
        f"PUT {SCHEDULES}/new " + '{"flow": "count", "cron": "61 * * * *"}',
        None,
        (InvalidInput, "Bad minute"),
    ),
    "pause a schedule": Row(
        lambda t: t.app.schedules.pause(t["schedule"]),
        "schedule pause $schedule",
        f"POST {SCHEDULES}/$schedule/pause",
        None,
        lambda t: t.schedule("paused", "next_tick") == [True, None],
    ),
    "resume a schedule": Row(
        lambda t: t.app.schedules.resume(t["paused"]),
        "schedule resume $paused",
        f"POST {SCHEDULES}/$paused/resume",
        None,
        lambda t: t.schedule("paused") == [False],
    ),
    "trigger a schedule": Row(
        lambda t: t.app.schedules.trigger(t["schedule"]),
        "schedule trigger $schedule",
        f"POST {SCHEDULES}/$schedule/trigger",
        None,
        lambda t: t.newest_run("schedule") == [t["schedule"]],
    ),
    "backfill": Row(
        lambda t: t.app.schedules.backfill(t["schedule"], "2024-01-01", "2025-01-01"),
        "schedule backfill $schedule 2024-01-01 2025-01-01",
        f"POST {SCHEDULES}/$schedule/backfill " + '{"start": "2024-01-01", "end": "2025-01-01"}',
        None,
        lambda t: (
            t.newest_run("schedule", "scheduled_for")
            == [t["schedule"], "2024-01-01T00:00:00.000000Z"]
        ),
    ),
    "backfill from a wrong date": Row(
        lambda t: t.app.schedules.backfill(t["schedule"], "March", "2025-01-01"),
        "schedule backfill $schedule March 2025-01-01",
        f"POST {SCHEDULES}/$schedule/backfill " + '{"start": "March", "end": "2025-01-01"}',
        None,
        (InvalidInput, "start must be a time"),
    ),
    "delete a schedule": Row(
        lambda t: t.app.schedules.delete(t["schedule"]),
        "schedule delete $schedule",
        f"DELETE {SCHEDULES}/$schedule",
        None,
        lambda t: t["schedule"] not in [it["name"] for it in t.app.schedules.list()],
    ),
    **{
        f"{verb} no schedule": Row(
            lambda t, verb=verb: getattr(t.app.schedules, verb)("gone"),
            f"schedule {verb} gone",
            f"DELETE {SCHEDULES}/gone" if verb == "delete" else f"POST {SCHEDULES}/gone/{verb}",
            None,
            (NotFound, "There is no schedule named 'gone'."),
        )
        for verb in ("pause", "trigger", "delete")
    },
    "set negative slots": Row(
        lambda t: t.app.set_slots("spare", -1),
        "slots spare -1",
        'PUT /projects/default/queues/spare {"slots": -1}',
        None,
        (InvalidInput, "slots must be a whole number from 0"),
    ),
    "set a misspelt default flow": Row(
        lambda t: t.app.set_defaults(flow="cuont"),
        "project set default --default-flow cuont",
        'PATCH /projects/default {"default_flow": "cuont"}',
        None,
        (NotFound, "Did you mean 'count'?"),
    ),
    "get state": Row(
        lambda t: t.app.state.get(t.cursor()),
        "state get cursor/$cursor",
        "GET /projects/default/state/cursor/$cursor",
        None,
        lambda t: t.app.state.get(t.cursor()) == 5,
    ),
    "get no state": Row(
        lambda t: t.app.state.get("no/such"),
        "state get no/such",
        "GET /projects/default/state/no%2Fsuch",
        None,
        (NotFound, "There is no state named 'no/such'."),
    ),
    "set state": Row(
        lambda t: t.app.state.set(t.cursor(), [7]),
        "state set cursor/$cursor [7]",
        'PUT /projects/default/state/cursor/$cursor {"value": [7]}',
        None,
        lambda t: t.app.state.get(t.cursor()) == [7],
    ),
    "set too large a state": Row(
        lambda t: t.app.state.set("large", "x" * 70_000),
        "state set large " + "x" * 70_000,
        'PUT /projects/default/state/large {"value": "' + "x" * 70_000 + '"}',
        None,
        (InvalidInput, "the limit is 64 KiB"),
    ),
    "advance a cursor": Row(
        lambda t: t.app.state.advance(t.cursor(), 5, 7),
        "state advance cursor/$cursor 5 7",
        'POST /projects/default/state/cursor/$cursor/advance {"since": 5, "until": 7}',
        None,
        lambda t: t.app.state.get(t.cursor()) == 7,
    ),
    "advance a cursor to another kind": Row(
        lambda t: t.app.state.advance(t.cursor(), None, [7]),
        "state advance cursor/$cursor '' [7]",
        'POST /projects/default/state/cursor/$cursor/advance {"since": null, "until": [7]}',
        None,
        (Refused, "is 5 (json), so it cannot advance to [7]"),
    ),
    "delete state": Row(
        lambda t: t.app.state.delete(t.cursor()),
        "state delete cursor/$cursor",
        "DELETE /projects/default/state/cursor/$cursor",
        None,
        lambda t: t.cursor() not in t.app.state.list("cursor/"),
    ),
    "delete state of too long a name": Row(
        lambda t: t.app.state.delete("x" * 201),
        "state delete " + "x" * 201,
        "DELETE /projects/default/state/" + "x" * 201,
        None,
        (InvalidInput, "must be at most 200 characters"),
    ),
    "add a task": Row(
        lambda t: t.app.tasks.create("New", None, {"number": "2"}, blocks=[t["task"]]),
        "task add New number=2 --blocks $task",
        ADD + ' {"title": "New", "params": {"number": "2"}, "blocks": [$task]}',
        'add_task {"title": "New", "params": {"number": "2"}, "blocks": [$task]}',
        lambda t: t.newest_task("title", "params", "blocks") == ["New", {"number": 2}, [t["task"]]],
    ),
    "add a task with no title": Row(
        lambda t: t.app.tasks.create(" "),
        "task add ' '",
        ADD + ' {"title": " "}',
        'add_task {"title": " "}',
        (InvalidInput, "title must be some text"),
    ),
    "add a task with a parameter that the default flow lacks": Row(
        lambda t: t.app.tasks.create("New", params={"nmuber": 1}),
        "task add New nmuber=1",
        ADD + ' {"title": "New", "params": {"nmuber": 1}}',
        'add_task {"title": "New", "params": {"nmuber": 1}}',
        (InvalidInput, "Did you mean 'number'?"),
    ),
    "add a task of a misspelt flow": Row(
        lambda t: t.app.tasks.create("New", "cuont"),
        "task add New --flow cuont",
        ADD + ' {"title": "New", "flow": "cuont"}',
        'add_task {"title": "New", "flow": "cuont"}',
        (NotFound, "Did you mean 'count'?"),
    ),
    "relate": Row(
        lambda t: t.task("task").follows(t["other"]),
        "task relate $task follows $other",
        'POST /relations {"task": $task, "kind": "follows", "other": $other}',
        'relate_tasks {"task_id": $task, "kind": "follows", "other_id": $other}',
        lambda t: t.task("task").info()["follows"] == [t["other"]],
    ),
    "relate in a loop": Row(
        lambda t: t.task("blocked").blocks(t["task"]),
        "task relate $blocked blocks $task",
        'POST /relations {"task": $blocked, "kind": "blocks", "other": $task}',
        'relate_tasks {"task_id": $blocked, "kind": "blocks", "other_id": $task}',
        (Deadlock, "loop"),
    ),
    "relate to no task": Row(
        lambda t: t.task("task").blocks(999_999),
        "task relate $task blocks 999999",
        'POST /relations {"task": $task, "kind": "blocks", "other": 999999}',
        'relate_tasks {"task_id": $task, "kind": "blocks", "other_id": 999999}',
        (NotFound, "There is no task 999999."),
    ),
    "dispatch": Row(
        lambda t: t.task("task").dispatch(),
        "task dispatch $task",
        "POST /tasks/$task/dispatch",
        'dispatch_task {"task_id": $task}',
        lambda t: t.newest_run("task_id", "queue") == [t["task"], "shut"],
    ),
    "dispatch a done task": Row(
        lambda t: t.task("finished").dispatch(),
        "task dispatch $finished",
        "POST /tasks/$finished/dispatch",
        'dispatch_task {"task_id": $finished}',
        (Refused, "is done. Reopen it first."),
    ),
    "reopen": Row(
        lambda t: t.task("finished").reopen(),
        "task reopen $finished",
        'PATCH /tasks/$finished {"done": false}',
        None,
        lambda t: not t.task("finished").is_done,
    ),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory, new_db, kind):
    with serving(tmp_path_factory.mktemp("interfaces"), db := new_db(kind), FLOWS) as server:
        exec(FLOWS.replace("App()", f"App({db!r})"), module := {"__name__": "same_flows"})
        app = module["app"]
        app.set_defaults(flow="count")
        with connected(server.site) as agent:
            yield app, server, agent
        app.client.close()


def filled(text, things):
    """Return the words before the JSON, and the JSON."""
    words, brace, rest = Template(text).substitute(things).partition("{")
    return words.split(), json.loads(brace + rest or "null")


@pytest.mark.parametrize("row", TABLE.values(), ids=TABLE)
def test_every_interface_gives_the_same_outcome(served, monkeypatch, capfd, row):
    app, server, agent = served
    cli = in_process(server.site, monkeypatch, capfd)
    monkeypatch.setenv("GIVEWAY_FLOWS", str(server.site.folder / "flows.py"))
    error, cause = (None, "") if callable(row.outcome) else row.outcome
    exit_status, http_status = STATUSES.get(error, (0, None))

    def python(things):
        if error is None:
            return row.python(things)
        with pytest.raises(error) as raised:
            row.python(things)
        return str(raised.value)

    def command_line(things):
        done = cli(*shlex.split(Template(row.cli).substitute(things)), expect=exit_status)
        return done.stderr if error else done.stdout

    def http(things):
        (method, target), body = filled(row.http, things)
        path, _, query = target.partition("?")
        request, asked = (method, path), parse_qs(query)
        if error is None:
            return server.api.ok(*request, body, **asked)
        return server.api.refused(http_status, *request, body, **asked)

    def mcp(things):
        [tool], arguments = filled(row.mcp, things)
        return (agent.refused if error else agent)(tool, **arguments)

    for interface in (python, command_line, http, *([mcp] if row.mcp else [])):
        things = Things(app)
        Template(row.cli).substitute(things)
        before = len(app.runs()), len(app.tasks.list())
        reply = things.reply = interface(things)
        if error is None:
            assert row.outcome(things), interface.__name__
        else:
            assert cause in reply, interface.__name__
            assert (len(app.runs()), len(app.tasks.list())) == before, interface.__name__
