"""The playground in a browser: its drafts, which verdict it shows when, and trying a call."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.webapp.servers import eventually


def source(page):
    return page.get_by_label("Source", exact=True)


def verdict(page):
    return page.locator("#verdict")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def load_example(page, title):
    page.get_by_role("tab", name="Examples").click()
    press(page, title)
    expect(source(page)).to_have_value(re.compile(f"^# {title}"))


def open_file(page, desk, agent):
    path = str(desk.program / f"{agent}.cc2")
    page.goto("/playground")
    page.get_by_label("Start from").select_option(path)
    expect(page.locator("#findings")).to_contain_text("the same as what is live")
    return path


def after_the_caret(page):
    return source(page).evaluate("editor => editor.value.slice(editor.selectionStart)")


def test_a_failure_leads_to_its_line_and_an_error_to_its_column(page):
    page.goto("/playground")
    load_example(page, "Limits, and asking a person")
    expect(verdict(page)).to_contain_text("It compiles. 1 agent, 0 coalitions, 1 test passed.")
    source(page).fill(source(page).input_value().replace("> 100", "> 500"))
    expect(verdict(page)).to_have_class("notice bad")
    expect(page.locator("#backdrop .bad")).to_contain_text("expect :escalate")
    page.locator("#failing-tests").get_by_role("button", name="line").click()
    assert after_the_caret(page).startswith("expect :escalate")

    text = 'rule :a, "😀e\u0301\u202e" ==\tnothing()\r\n'
    source(page).fill(f"\ufeff{text}")
    expect(verdict(page)).to_contain_text("1 error")
    press(page, "line 1")
    assert after_the_caret(page) == "nothing()\n"
    assert page.locator("#backdrop").text_content() == text.rstrip()


def test_a_call_is_tried_by_keyboard_and_kept_as_a_test(page):
    page.goto("/playground?example=lookup")
    expect(verdict(page)).to_contain_text("1 test passed")
    page.get_by_role("tab", name="Results").press("ArrowRight")
    page.get_by_label("Tool").select_option("cancel")
    arguments, result = page.get_by_label("Arguments"), page.locator("#trial-result")
    expect(arguments).to_have_value('{"id": ""}')
    arguments.fill('{"id": "C3",}')
    arguments.press("Control+Enter")
    expect(result).to_contain_text(re.compile(r'cancel\(id: "C3"\) is denied.*Look the booking up.*is unknown', re.S))

    page.get_by_label("Earlier calls", exact=True).fill('get_booking(id: "C3"), returns: %{refundable: true}')
    expect(result).to_be_empty()
    arguments.fill('id: "C3"')
    press(page, "Try the call")
    expect(result).to_contain_text("is allowed")
    press(page, "Add as a test")
    expect(verdict(page)).to_contain_text("2 tests passed")

    page.get_by_role("tab", name="Try a call").click()
    source(page).fill(source(page).input_value().replace("hard booking", "hard not booking"))
    expect(result).to_contain_text("is denied")


def test_starting_over_and_loading_an_example_can_be_undone(page):
    page.goto("/playground")
    start = source(page).input_value()
    source(page).fill("# mine")
    press(page, "Start over")
    expect(source(page)).to_have_value(start)
    page.keyboard.press("Control+z")
    expect(source(page)).to_have_value("# mine")

    load_example(page, "A team with a goal")
    source(page).fill("# the example, edited")
    page.reload()
    press(page, "Undo")
    expect(source(page)).to_have_value("# mine")
    press(page, "Redo")
    expect(source(page)).to_have_value("# the example, edited")


def test_switching_files_keeps_each_draft_and_back_gives_the_right_name(page, desk):
    path = open_file(page, desk, desk.agent())
    source(page).fill("# my draft")
    page.get_by_label("Start from").select_option("")
    expect(page.get_by_role("link", name=path)).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Start from")).to_have_value(path)
    expect(source(page)).to_have_value("# my draft")
    expect(page.get_by_text("This is your draft")).to_be_visible()

    load_example(page, "One step before another")
    expect(page.get_by_label("Start from")).to_have_value("")
    page.go_back()
    expect(source(page)).to_have_value("# my draft")


def test_a_publish_gives_the_live_text_or_a_notice_and_loses_no_draft(page, desk):
    agent = desk.agent(limit=150)
    open_file(page, desk, agent)
    desk.agent(agent, revision=2, limit=140)
    expect(source(page)).to_have_value(re.compile("<= 140"))

    draft = source(page).input_value().replace("<= 140", "<= 130").replace('"2"', '"3"')
    source(page).fill(draft)
    expect(verdict(page)).to_contain_text("It compiles.")
    desk.agent(agent, revision=3, limit=120)
    expect(verdict(page)).to_contain_text("A publish would be refused.")
    for _ in range(2):
        expect(page.get_by_text("The live file has changed")).to_be_visible()
        expect(source(page)).to_have_value(draft)
        page.reload()
    press(page, "Use the live text")
    expect(source(page)).to_have_value(re.compile("<= 120"))
    press(page, "Undo")
    expect(source(page)).to_have_value(draft)
    expect(page.get_by_text("The live file has changed")).to_be_visible()


def test_the_draft_of_a_file_that_is_gone_still_opens(page):
    assert page.goto("/playground?file=gone.cc2").status == 404
    source(page).fill("# still mine")
    page.reload()
    expect(source(page)).to_have_value("# still mine")
    expect(page.get_by_text("Nothing live comes from a file named gone.cc2")).to_be_visible()


def test_no_verdict_stands_for_another_text_or_while_offline(page):
    page.goto("/playground")
    expect(verdict(page)).to_contain_text("It compiles.")
    page.context.set_offline(True)
    expect(verdict(page)).to_contain_text("Not checked.")
    source(page).fill("agent")
    expect(verdict(page)).to_contain_text("The server did not answer")
    page.context.set_offline(False)
    expect(verdict(page)).to_contain_text("1 error.")

    held = []
    page.route("**/playground", lambda route: held.append(route))
    source(page).fill("agent :fine")
    eventually(lambda: page.wait_for_timeout(20) or held)
    source(page).fill("agent :fine do")
    held.pop().continue_()
    eventually(lambda: page.wait_for_timeout(20) or held)
    expect(verdict(page)).to_have_text("Checking…")
    held.pop().continue_()
    expect(verdict(page)).to_contain_text("1 error.")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_the_diff_and_every_tab_fit_the_screen(open_dashboard, server, desk, scheme, width):
    page = open_dashboard(server, color_scheme=scheme, viewport={"width": width, "height": 800})
    open_file(page, desk, desk.agent(limit=150))
    source(page).fill(source(page).input_value().replace("<= 150", "<= 100"))
    expect(page.locator("td.added mark")).to_be_visible()
    assert page.locator(".scroll:has(.diff)").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.get_by_role("tab", name="Try a call").click()
    press(page, "Try the call")
    expect(page.locator("#trial-verdict")).to_be_visible()
    page.get_by_role("tab", name="Reference").click()
    page.get_by_label("Search the reference").fill("expires")
    expect(page.get_by_text("expires: is how long the call may wait")).to_be_visible()
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        violations = Axe().run(page, context="#beside").response["violations"]
        assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []
