"""The pages are used by keyboard alone."""

from playwright.sync_api import expect


def test_arrow_keys_pass_through_a_filters_choices_until_it_is_sent(page, api):
    page.visit("/runs")
    flow = page.get_by_role("combobox", name="Flow")
    second = flow.locator("option").nth(2).get_attribute("value")
    page.evaluate("window.sent = 0, addEventListener('submit', () => sent++)")
    flow.press("ArrowDown")
    flow.press("ArrowDown")
    assert page.evaluate("window.sent") == 0
    with page.expect_navigation():
        page.get_by_role("button", name="Search").press("Space")
    expect(flow).to_have_value(second)


def test_the_focus_returns_from_a_confirmation_and_stays_in_the_row(page, api, queue):
    run = api.reaches(api.start("endless", queue=queue), "blocked")["id"]
    page.visit(f"/runs?queue={queue}")
    row = page.locator(f"#run-{run}")
    stop = row.get_by_role("button", name="Stop")
    stop.press("Space")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Escape")
    expect(stop).to_be_focused()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    for key in ("Enter", "Tab", "Space"):
        page.keyboard.press(key)
    expect(row).to_contain_text("Retry")
    expect(row.locator(":focus")).to_have_count(1)
