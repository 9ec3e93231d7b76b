"""Text is shown as it is on every page, whether or not the page's template thinks of it."""

import json
import re
from contextlib import closing
from urllib.parse import urlsplit

from playwright.sync_api import expect

from cc2.webapp.presentation import environment
from tests.webapp.chats import make
from tests.webapp.desk import Desk
from tests.webapp.servers import Server
from tests.webapp.test_roles import routes

# With the override in force, a browser draws the number as 003.
ODD = "qq   zz\u202e300\u200b"
# An id must be printable.
SPACED = "qq   zz"
# The compiler puts a rule's message on one line, with single spaces.
MESSAGE = "over \u202e300"
PROGRAM = f"""
# {ODD}
agent :"{SPACED}", scope: "/odd" do
  metadata note: "{ODD}"
  capability :pay, args: [to: :string, amount: :number]
  govern do
    hard args.amount < LIMIT, on: :pay, message: "{MESSAGE}"
    hard args.amount > 0 or args.to == "{ODD}!", on: :pay
    escalate when: args.amount > 10 and calls(:pay, where: it.args.to == args.to) > 0, on: :pay, message: "{MESSAGE}"
  end
end
"""
# All that a page shows or announces. A textarea and a field's value are not among it.
SHOWN = """() => {
  for (const each of document.querySelectorAll("details")) each.open = true;
  const names = ["title", "aria-label", "placeholder"];
  const labels = [...document.querySelectorAll("*")].flatMap((each) => names.map((name) => each.getAttribute(name)));
  const drawn = [...document.querySelectorAll("svg text, option")].map((each) => each.textContent);
  return [document.title, document.body.innerText, ...drawn, ...labels].join("\\n");
}"""


def fill(desk):
    """Puts the text everywhere that a user, a model, a tool, a reviewer or an author can. Gives a call that waits."""
    for limit in ("100", "200"):
        (desk.program / "odd.cc2").write_text(PROGRAM.replace("LIMIT", limit), encoding="utf-8")
        desk.do(desk.harness.publish(desk.program, reason=ODD, reviewer=SPACED))
    with desk.harness.guard(SPACED, thread_id=SPACED, user_id=SPACED, tenant_id=SPACED, input={ODD: ODD}) as guard:
        guard.said(ODD)
        make(guard, "pay", {ODD: ODD}, to=ODD, amount=1)
        make(guard, "pay", to=ODD, amount=500)
        make(guard, ODD, to=ODD)
        guard.complete(guard.authorize("pay", {"to": ODD, "amount": 2}).call_id, error=ODD)
        answered, waiting = (make(guard, "pay", to=ODD, amount=amount).step for amount in (20, 30))
    desk.do(desk.harness.runs.deny(answered, reason=ODD, reviewer=SPACED))
    return waiting


def test_every_page_shows_an_override_and_runs_of_spaces_as_they_are(tmp_path, open_dashboard):
    with closing(Desk(tmp_path)) as desk, Server(desk.store) as server:
        waiting = fill(desk)
        page = open_dashboard(server)
        # Each page would otherwise be drawn twice.
        page.route("**/events", lambda route: route.abort())
        pending = [path for method, path in routes() if method == "GET" and not re.search("nothing|^/api/", path)]
        pending = [path for path in pending if path not in ("/events", "/metrics", "/status")]
        seen, faults, showing = {path for path in pending if not path.endswith("/diff")}, {}, set()
        while pending:
            page.goto(address := pending.pop())
            shown = page.evaluate(SHOWN)
            if wrong := re.findall(r".{0,30}(?:[\u202e\u200b]|qq\szz).{0,30}", shown):
                faults[address] = wrong[0]
            if r"qq   zz\u202e300\u200b" in shown:
                showing.add(address.split("?")[0].split("/")[1])
            links = page.locator("main a[href^='/']:not([download])")
            for link in links.evaluate_all("all => all.map((each) => each.getAttribute('href'))"):
                parts = urlsplit(link)
                if parts.path not in seen and not parts.path.startswith("/api/"):
                    seen.add(parts.path)
                    pending.append(f"{parts.path}?{parts.query}")
        assert faults == {}
        assert showing >= {"", "inbox", "threads", "runs", "certificates", "agents", "generations", "sources"}

        page.goto("/inbox")
        page.get_by_label("Reason").fill(ODD)
        page.locator(f"#{waiting}").get_by_role("button", name="Approve").click()
        expect(page.locator("#toasts")).to_contain_text("300")
        assert page.locator("#toasts").inner_text().count(r"qq   zz\u202e300\u200b") == 2


def test_a_template_that_takes_no_care_is_safe_and_a_form_gets_its_values_back(browser):
    template = environment().from_string(
        """<title>{{ odd }}</title><p title="{{ odd }}">
             {{ odd }}</p><input value="{{ odd }}"><textarea>{{ odd }}\n{{ odd }}</textarea>
           <svg><text>{{ odd }}</text></svg><b>{{ ordinary }}</b>"""
    )
    ordinary = "مرحبا بك שלום 👩\u200d💻 می\u200cخواهم"
    with closing(browser.new_page()) as page:
        page.set_content(
            "<style>.spaces { white-space: pre-wrap }</style>" + template.render(odd=ODD, ordinary=ordinary)
        )
        escaped = r"qq   zz\u202e300\u200b"
        assert page.locator("p").inner_text() == page.locator("p").get_attribute("title") == escaped
        assert page.title() == page.locator("text").text_content() == escaped.replace(" ", "\xa0")
        assert (page.input_value("input"), page.input_value("textarea")) == (ODD, f"{ODD}\n{ODD}")
        assert page.locator("b").inner_text() == ordinary


def test_a_right_to_left_value_does_not_move_the_values_beside_it(browser):
    lefts = """() => [..."א1ב2"].map((wanted) => {
      const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      while (!texts.nextNode().data.includes(wanted));
      const range = new Range(), at = texts.currentNode.data.indexOf(wanted);
      range.setStart(texts.currentNode, at);
      range.setEnd(texts.currentNode, at + 1);
      return range.getBoundingClientRect().left;
    })"""
    with closing(browser.new_page()) as page:
        page.set_content(environment().from_string("<p>{{ text }}</p>").render(text='pay(["א", 1, "ב", 2])'))
        assert page.evaluate(lefts) == sorted(page.evaluate(lefts))


def test_the_command_line_spells_out_what_it_prints_and_its_json_keeps_its_value(tmp_path, cc2):
    with closing(Desk(tmp_path)) as desk:
        fill(desk)
        (run,) = desk.do(desk.harness.runs.list())
    commands = (["runs"], ["runs", run.id], ["runs", run.id, "--json"], ["explain", SPACED], ["diff", "1", "2"])
    printed = [cc2(*command, "--store", desk.store).out for command in commands]
    assert not {"\u202e", "\u200b"} & set("".join(printed))
    assert all(r"qq   zz\u202e300\u200b" in text for text in printed[:3])
    assert json.loads(printed[2])["input"] == {ODD: ODD}
