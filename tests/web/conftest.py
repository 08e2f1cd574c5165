import re
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from support import browsers, nginx
from support.server import serving
from support.waiting import LIMIT

from giveway.operations import users

FLOWS = Path(__file__).with_name("web_flows.py").read_text()


def link_for(server, name="admin"):
    return users.new_link(server.site.app.client, name, server.url)["url"]


class Visitor(httpx.Client):
    """A browser with no script, signed in."""

    def __init__(self, server, name):
        super().__init__(base_url=server.url, timeout=LIMIT, trust_env=False, verify=False)
        assert self.get(link_for(server, name)).status_code == 303
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/tasks").text)[1]

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields})

    def html(self, path):
        answer = self.get(path)
        assert answer.status_code == 200, answer.text
        return answer.text

    def words(self, path):
        return " ".join(re.sub(r"<[^>]*>", "", self.html(path)).split())


@pytest.fixture(scope="package")
def server_on(tmp_path_factory, new_db):
    """Answers the one server of a kind of database, which outlasts a change to the other kind."""

    @cache
    def start(kind):
        server = stack.enter_context(serving(tmp_path_factory.mktemp("pages"), new_db(kind), FLOWS))
        for role in ("viewer", "operator"):
            server.user(role, role).close()
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="package")
def server(server_on, kind):
    return server_on(kind)


@pytest.fixture
def api(server):
    """Whatever the test leaves live is stopped after it."""
    yield server.api
    for flow in server.api.ok("GET", "/flows")["items"]:
        if flow["status"] != "idle":
            server.api.ok("POST", f"/projects/default/flows/{flow['id']}/stop")


@pytest.fixture(scope="package")
def flow_ids(server):
    return {flow["name"]: flow["id"] for flow in server.api.ok("GET", "/flows")["items"]}


@pytest.fixture(scope="package")
def visitors(server):
    """One for each role."""
    visitors = {role: Visitor(server, role) for role in ("viewer", "operator", "admin")}
    yield visitors
    for visitor in visitors.values():
        visitor.close()


@pytest.fixture
def admin(visitors):
    return visitors["admin"]


@pytest.fixture
def sign_in():
    """Makes a visitor of any server."""
    return Visitor


@pytest.fixture
def link():
    """Makes a one-time sign-in link for a server."""
    return link_for


@pytest.fixture
def flows_file():
    return FLOWS


@pytest.fixture
def queue(request):
    """The name of a queue that is this test's alone."""
    return request.node.originalname


@pytest.fixture(scope="package")
def window():
    """Shared, since a new one costs Chromium more than most tests do."""
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("sudo apt-get install --no-install-recommends chromium")
    from playwright.sync_api import expect, sync_playwright

    # An idle page looks again after 30 s. A longer wait would hide a dead stream.
    expect.set_options(timeout=25_000)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", offline]
        )
        context = browser.new_context(
            timezone_id="Asia/Tokyo",
            locale="en-GB",
            reduced_motion="reduce",
            ignore_https_errors=True,
        )
        context.new_page()  # the window would close with its last tab
        yield context


@pytest.fixture
def blank_page(window):
    """A fault of the script, or anything that the security policy refuses, fails the test."""
    page, faults = window.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on(
        "request",
        lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or faults.append(sent.url),
    )
    yield page
    page.close()
    window.clear_cookies()
    assert not faults


@pytest.fixture
def page(blank_page, server):
    """Signed in as the first admin. `visit` goes to a path, and waits until it is live."""
    blank_page.context.request.get(link_for(server), max_redirects=0)

    def visit(path):
        blank_page.goto(server.url + path)
        blank_page.wait_for_selector("#connection.live")
        blank_page.loads = 0

    blank_page.on("load", lambda _: setattr(blank_page, "loads", blank_page.loads + 1))
    blank_page.visit, blank_page.loads = visit, 0
    return blank_page


@pytest.fixture(scope="package")
def front_url(server, kind, tmp_path_factory):
    """Where tabs find the server: directly on SQLite, and behind nginx on PostgreSQL."""
    if kind == "sqlite":
        yield server.url
    else:
        with nginx.proxy(tmp_path_factory.mktemp("nginx"), server.url) as url:
            yield url


@pytest.fixture(scope="package")
def firefox(request, tmp_path_factory):
    program = request.config.getoption("--firefox")
    with browsers.firefox(program, tmp_path_factory.mktemp("firefox")) as running:
        yield running


@pytest.fixture
def new_tab(request, server, front_url):
    """Opens tabs of Chromium, or with `--firefox` of Firefox, that share a session."""
    opened = []

    def open_tab():
        if request.config.getoption("--firefox"):
            tab = browsers.FirefoxTab(request.getfixturevalue("firefox"))
            request.addfinalizer(tab.close)
        elif opened:
            tab = browsers.ChromiumTab(request.getfixturevalue("window").new_page())
            request.addfinalizer(tab.page.close)
        else:
            tab = browsers.ChromiumTab(request.getfixturevalue("blank_page"))
        if not opened:
            tab.load(users.new_link(server.site.app.client, "admin", front_url)["url"])
        tab.url = front_url
        opened.append(tab)
        return tab

    return open_tab


@pytest.fixture
def tab(new_tab):
    return new_tab()
