"""A run's files can be read and downloaded, and none can run script."""

import base64
import html
import re

import pytest
from playwright.sync_api import expect

HUNK = "--- a/query.sql\n+++ b/query.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new <b>\n select {};\n"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGA"
    "hKmMIQAAAABJRU5ErkJggg=="
)
SCRIPT = "<script>localStorage.ran = 'yes'</script>"
IMAGE = "<img src=x onerror=\"localStorage.ran='yes'\">"


@pytest.fixture
def review(api, tmp_path):
    """Starts a run that attaches these contents and asks."""

    def start(contents, details="", **options):
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        run = api.start("review", {"folder": str(tmp_path), "details": details}, **options)
        return api.reaches(run, "needs_you")["id"]

    return start


def link_to(page, text):
    return html.unescape(re.search(rf'href="([^"]*)">{re.escape(text)}', page)[1])


def texts(page, kind=r"\w+"):
    return [html.unescape(it) for it in re.findall(rf'"diff-{kind}">(.*?)</span>', page, re.DOTALL)]


def test_a_diff_is_whole_and_coloured_beside_its_question(admin, review):
    diff = "".join(HUNK.format(n) for n in range(1000))
    run = review({"change.diff": diff})
    question = admin.html(f"/runs/{run}").partition("Merge it?")[2].partition("<button")[0]
    assert "".join(texts(question)) == diff
    assert texts(question, "removed") == ["--- old\n"] * 1000
    assert texts(question, "added") == ["+++ new <b>\n"] * 1000
    assert "".join(texts(admin.html(link_to(admin.html("/"), "change.diff")))) == diff


def test_a_new_file_has_one_header(admin, review):
    header = "diff --git a/x b/x\nnew file mode 100644\nindex 000..e19\n--- /dev/null\n+++ b/x\n"
    run = review({"change.diff": header + "@@ -0,0 +1 @@\n+x\n"})
    assert texts(admin.html(f"/runs/{run}"), "file") == [header]


def test_a_long_diff_comes_in_parts_and_one_in_the_details_is_coloured(admin, review):
    diff = "".join(HUNK.format("é" * 500 + str(n)) for n in range(600))
    page = admin.html(f"/runs/{review({'long.patch': diff}, details=HUNK)}")
    assert "".join(texts(page)) == HUNK
    address = link_to(page, "long.patch")
    first = admin.html(address)
    second = admin.html(address.partition("?")[0] + link_to(first, "The next part"))
    assert "".join(texts(first + second)) == diff
    assert "The next part" not in second
    assert admin.get(address.replace("?", "/content?")).text == diff
    for wrong, status in (("&cursor=9999999", 404), ("&cursor=-1", 422)):
        assert admin.get(address + wrong).status_code == status
    assert admin.get(address.replace("/files/", "/files/0")).status_code == 404


def test_no_file_or_label_runs_script(page, review):
    contents = {
        "page.html": SCRIPT + IMAGE,
        "picture.svg": f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>',
        "false.png": SCRIPT,
        f"'\">{IMAGE}#?%.diff": f"@@ -1 +1 @@\n+</span></pre>{SCRIPT}{IMAGE}",
        "true.PNG": base64.b64decode(PIXEL),
    }
    run = review(contents, labels={"<script>": IMAGE})
    page.visit(f"/runs/{run}")
    expect(page.locator("#facts")).to_contain_text(f"<script>={IMAGE}")
    expect(page.locator(".question .diff-added")).to_contain_text(SCRIPT + IMAGE)
    page.get_by_alt_text("true.PNG").scroll_into_view_if_needed()
    expect(page.get_by_alt_text("true.PNG")).to_have_js_property("naturalWidth", 1)
    links = page.locator("#files .name").evaluate_all("all => all.map(a => [a.text, a.href])")
    assert sorted(name for name, _ in links) == sorted(contents)
    for name, address in links:
        if not name.lower().endswith(".png"):
            page.goto(address)
            expect(page.locator("#content")).to_have_text(contents[name])
        if name != "true.PNG":
            with page.expect_download() as saved:
                page.evaluate("to => { location = to }", address.replace("?", "/content?", 1))
            assert saved.value.path().read_text() == contents[name]
    assert page.evaluate("localStorage.ran") is None
