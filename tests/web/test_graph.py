"""A YAML flow's steps are drawn as a graph, with the state of each in a run."""

import html
import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.server import serving
from support.waiting import until

HOLD = """'until [ -e "$gate" ]; do sleep 0.02; done'"""
FILES = {
    "branches": f"""
        params: {{gate: , shop: acme}}
        queue: "shop-${{{{ params.shop }}}}"
        steps:
          - {{name: tree, run: echo made, cleanup: "true"}}
          - {{name: left, run: {HOLD}}}
          - {{name: right, for_each: [a, b, c, d], parallel: 3, after: [tree], run: {HOLD}}}
          - {{name: quick, for_each: [1, 2], after: [tree], flow: leaf}}
          - {{name: nap, sleep: 1h, after: [tree]}}
          - {{name: flaky, run: exit 1, retries: 1, backoff: 1h, after: [tree]}}
          - {{name: <join>, run: "true"}}
        finally:
          - {{name: report, run: "true"}}
    """,
    "shops": """
        params: {gate: }
        steps:
          - {name: list, run: "echo a; echo b; echo c"}
          - name: shops
            for_each: ${{ steps.list }}
            steps:
              - {name: check, run: '[ "$item" = a ] || [ -e "$gate" ]'}
              - {name: pair, for_each: "${{ [item, item] }}", run: "true"}
    """,
    "computed": f"""
        params: {{gate: }}
        steps: [{{for_each: "${{{{ [1, 2, 3] }}}}", parallel: 2, run: {HOLD}}}]
    """,
    "rounds": """
        steps:
          - {name: work, repeat: {max: 3, until: round == 2}, steps: [{name: edit, sleep: 0}]}
          - {name: merge, ask: Merge it?}
          - {name: tell, for_each: "${{ [1, 2] }}", sleep: 0}
          - {name: build, run: sleep 3600}
    """,
    "stubborn": "steps: [{name: push, for_each: [acme], run: exit 1, retries: 1, backoff: 1h}]",
    "leaf": "steps: [{name: chores, wait: blockers}]",
    "review": """
        steps:
          - name: work
            repeat: {max: 3, until: steps.review.choice == 'approve'}
            steps:
              - name: edit
                run: echo "+round $N" > "$GIVEWAY_ARTIFACTS_DIR/change.diff"; echo "edit $N"
                env: {N: "${{ round }}"}
              - {name: lint, run: exit 1, if: round == 1, continue_on_error: true}
              - {name: review, ask: "Merge it?", choices: [approve, changes], comment: true}
          - {name: merge, flow: leaf}
          - {name: wrong, run: "true", if: steps.work.edit.nothing}
          - {name: never, run: "true"}
    """,
    "many": """
        params: {items: {type: array}}
        steps: [{name: each, for_each: "${{ params.items }}", run: "true"}, {name: end, ask: Go?}]
    """,
    "asking": """
        steps: [{name: nap, sleep: 0}, {name: first, ask: One?}, {name: second, ask: Two?}]
    """,
    "long": "steps: " + json.dumps([{"name": f"s{n}", "run": "true"} for n in range(300)]),
    "crossed": """
        steps:
          - {name: a, run: "true"}
          - {name: b, run: "true", after: []}
          - {name: c, run: "true", after: [a, b]}
          - {name: d, run: "true", after: [b]}
    """,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, new_db, kind):
    folder = tmp_path_factory.mktemp("graph")
    (folder / "flows").mkdir()
    for name, text in FILES.items():
        (folder / "flows" / f"{name}.yaml").write_text(text)
    store = {"GIVEWAY_ARTIFACT_STORE": str(folder / "store")}
    with serving(folder, new_db(kind), "", "--flows", "flows", **store) as server:
        yield server


@pytest.fixture
def admin(server, sign_in):
    with closing(sign_in(server, "admin")) as visitor:
        yield visitor


def graph(visitor, path):
    return visitor.html(path).partition('id="graph"')[2].partition("</section>")[0]


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def states(visitor, path):
    titles = re.findall(r'class="title">(.*?)<span(.*?)</p>', graph(visitor, path), re.DOTALL)
    return {text(name): text(f"<{state}") for name, state in titles}


def link(visitor, path, name):
    found = re.search(rf'href="([^"]*)"[^>]*>(<svg.*?</svg>)?{name}<', graph(visitor, path))
    address = html.unescape(found[1]).partition("#")[0]
    return address if address.startswith("/") else path.partition("?")[0] + address


def flow_page(api, name):
    return "/flows/{id}".format(**api.ok("GET", f"/projects/default/flows/{name}"))


def test_a_flow_shows_its_order_and_links_no_queue_template(admin, api):
    path = flow_page(api, "branches")
    assert re.fullmatch(
        r".*tree runs echo made It has a cleanup. At the same time left .* right .* 3 at a time "
        r"quick starts the flow leaf .* nap sleeps for 1 h flaky runs exit 1 <join> runs true "
        r"Finally.* report .* Cleanup of tree",
        text(graph(admin, path)),
    )
    assert graph(admin, path).count('class="branch"') == 5
    assert "<dt>Queue</dt><dd><code>shop-{shop}</code>" in admin.html(path)
    assert "name=leaf" in admin.html(flow_page(api, "leaf")).partition("<dt>Queue")[2]
    crossed = text(graph(admin, flow_page(api, "crossed")))
    assert crossed.endswith("c runs true after a, b d runs true after b")
    assert "294 more steps" in graph(admin, flow_page(api, "long"))


@pytest.mark.on()
def test_each_branch_has_its_state_until_the_run_is_stopped(admin, api, latch):
    run = api.start("branches", {"gate": str(latch().path)})
    path = f"/runs/{run}"
    going = {"left": "running", "right": "running", "nap": "waiting", "flaky": "retrying"}
    rest = {"tree": "done", "quick": "done", "<join>": "not begun"}
    at_the_end = ("report", "Cleanup of tree")
    until(lambda: states(admin, path) == going | rest | dict.fromkeys(at_the_end, "not begun"))
    assert "4 items: 3 running 1 not begun" in text(graph(admin, path))
    child = link(admin, path, "Item 2: 2")
    assert states(admin, child) == {"chores": "done"}

    api.ok("POST", f"{path}/stop")
    api.reaches(run, "stopped")
    ended = dict.fromkeys(going, "stopped") | rest | dict.fromkeys(at_the_end, "done")
    assert states(admin, path) == ended
    assert "4 items: 3 stopped 1 not begun" in text(graph(admin, path))


def test_items_from_an_output_are_counted_before_they_begin_and_through_a_retry(admin, api, latch):
    gate = latch()
    path = f"/runs/{(run := api.start('shops', {'gate': str(gate.path)}))}"
    api.reaches(run, "failed")
    assert "3 items: 1 failed 1 done 1 not begun" in text(graph(admin, path))
    inner = {"check": "failed", "pair": "not begun"}
    assert states(admin, path) == {"list": "done", "shops": "failed"} | inner
    assert states(admin, link(admin, path, "Item 1: a"))["pair"] == "done"

    gate.open()
    api.ok("POST", f"{path}/retry")
    api.reaches(run, "done")
    assert "3 items: 3 done" in text(graph(admin, path))
    assert set(states(admin, path).values()) == {"done"}


def test_items_in_flight_are_counted_where_their_number_is_unknown(admin, api, latch):
    run = api.start("computed", {"gate": str(latch().path)})
    until(lambda: "2 items so far: 2 running" in text(graph(admin, f"/runs/{run}")))


def test_a_loop_that_may_have_ended_is_not_called_stopped(server, admin, api):
    path = f"/runs/{(run := api.reaches(api.start('rounds'), 'needs_you')['id'])}"
    assert states(admin, path)["work"] == "done"
    api.ok("POST", f"{path}/stop")
    api.reaches(run, "stopped")
    later = dict.fromkeys(("tell", "build"), "not begun")
    unsure = {"work": "done or stopped", "merge": "stopped or not begun"}
    assert states(admin, path) == unsure | {"edit": "done"} | later

    api.ok("POST", f"{path}/retry")
    api.reaches(run, "needs_you")
    api.ok("POST", f"{path}/answer", {"value": True})
    until(lambda: api.run(run)["step"] == "build#1")
    with server.site.app.client.db.reading() as sql:
        [(activity,)] = sql.rows("SELECT activity FROM giveway_runs WHERE id = ?", (run,))
    api.ok("POST", f"{path}/stop")
    api.reaches(run, "stopped")
    with server.site.app.client.db.writing() as sql:  # A last report may have cleared it.
        sql.run("UPDATE giveway_runs SET activity = ? WHERE id = ?", (activity, run))
    assert [*states(admin, path).values()] == [*["done"] * 4, "stopped"]


def test_a_back_off_names_its_item_in_words(admin, api):
    path = f"/runs/{api.reaches(api.start('stubborn'), 'blocked')['id']}"
    assert "backs off from step push: acme until" in admin.words(path)
    assert "1 item: 1 retrying" in text(graph(admin, path))


def test_a_review_goes_through_rounds_on_a_live_page(page, admin, api):
    run = api.reaches(api.start("review"), "needs_you")["id"]
    page.visit(path := f"/runs/{run}")
    first = {"edit": "done", "lint": "failed, passed over", "review": "needs you"}
    later = dict.fromkeys(("merge", "wrong", "never"), "not begun")
    assert states(admin, path) == {"work": "needs you"} | first | later
    page.locator(".question textarea").fill("Add help")
    page.get_by_role("button", name="changes").click()
    expect(page.locator("#graph")).to_contain_text(re.compile(r"2 rounds:\s+1 needs you\s+1 done"))
    expect(page.locator(".question .diff")).to_have_text("+round 2")
    expect(page.locator(".question textarea")).to_have_value("")
    expect(page.locator("#steps")).to_contain_text("changes: Add help")
    expect(page.locator("#steps")).to_contain_text("lint, round 1 of work (failure passed over)")
    assert "work[" not in page.locator("main").inner_text()
    assert states(admin, path)["lint"] == "skipped"
    assert (
        states(admin, link(admin, path, "Round 1")).items() >= (first | {"review": "done"}).items()
    )

    page.get_by_role("button", name="approve").click()
    api.reaches(run, "failed")
    assert [*states(admin, path).values()][-3:] == ["done", "failed", "not begun"]
    assert link(admin, path, "merge") == f"/runs/{run + 1}"
    assert page.loads == 0
    page.locator("#graph").get_by_role("link", name="edit").click()
    expect(page.locator("#steps [open] pre")).to_contain_text("edit 2")


@pytest.mark.on()
def test_ten_thousand_items_are_counted_and_lead_to_their_results(server, admin, api):
    run = api.reaches(api.start("many", {"items": ["x"]}), "needs_you")["id"]
    with server.site.app.client.db.writing() as sql:
        sql.run_many(
            "INSERT INTO giveway_outcomes VALUES (?, ?, ?, 'note', '', ?, 1, 0, 0, 'null')",
            [
                (run, n + 1, f"each[{n}:a/b]#1", "done" if n % 4 else "skipped")
                for n in range(2, 10_001)
            ],
        )
    path = f"/runs/{run}"
    assert "10,000 items: 7,500 done 2,500 skipped" in text(graph(admin, path))
    assert states(admin, path) == {"each": "done", "end": "needs you"}
    assert re.search(
        r"<details open>.*?each: a/b", admin.html(link(admin, path, "Item 9,999: a/b")), re.S
    )


def test_a_run_of_an_older_file_and_version_keeps_its_own_steps(server, admin, api):
    api.ok("POST", "/projects/default/flows/asking/pause")
    path = f"/runs/{(run := api.start('asking'))}"
    assert set(states(admin, path).values()) == {"not begun"}
    api.ok("POST", "/projects/default/flows/asking/resume")
    api.reaches(run, "needs_you")
    api.ok("POST", f"{path}/stop")
    api.reaches(run, "stopped")
    assert states(admin, path) == {"nap": "done", "first": "stopped", "second": "not begun"}

    with server.site.app.client.db.writing() as sql:
        sql.run("DELETE FROM giveway_outcomes WHERE run_id = ? AND seq > 1", (run,))
        sql.run(
            "UPDATE giveway_outcomes SET value = replace(replace(value, ?, ''), 'second', 'last') "
            "WHERE run_id = ?",
            (',"uses_paths":true', run),
        )
    api.ok("POST", f"{path}/retry")
    assert api.reaches(run, "needs_you")["question"]["name"] == "ask#1"
    api.ok("POST", f"{path}/answer", {"value": False})
    api.reaches(run, "stopped")
    assert states(admin, path) == {"nap": "done", "first": "stopped", "last": "not begun"}
    api.ok("POST", f"{path}/retry")
    api.reaches(run, "needs_you")
    api.ok("POST", f"{path}/answer", {"value": True})
    until(lambda: states(admin, path) == {"nap": "done", "first": "done", "last": "needs you"})
    assert "It has changed since." in graph(admin, path)
