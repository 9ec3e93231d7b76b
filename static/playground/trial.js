// The form that tries one call. Its verdict goes when the call changes, and is asked for again when the text does.
import { append, editor } from "./editor.js";
import { notice, requester } from "./requests.js";
import { showTab } from "./tabs.js";

const BLANKS = { number: 0, boolean: false, list: [], map: {} };
const form = document.getElementById("trial-form");
const result = document.getElementById("trial-result");
const facts = document.getElementById("trial-facts");
const { agent, tool, earlier, arguments: typed } = form.elements;
let choices = [];
let suggested = "";
let wanted = false;
let submitted = false;

const trial = requester("/playground/try", [editor.form, form], {
  show: (content) => reveal(content),
  fail: (problem) => reveal(notice(document.createElement("p"), "bad", "The call was not tried.", problem)),
});

function reveal(content) {
  result.replaceChildren(content);
  if (submitted) result.scrollIntoView({ block: "nearest" });
  submitted = false;
}

export function withdrawTrial() {
  trial.cancel();
  result.replaceChildren();
}

export function repeatTrial() {
  if (wanted) trial.ask();
}

function fill(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map((option) => option.cloneNode(true)));
  select.selectedIndex = Math.max(0, options.findIndex((option) => option.value === chosen));
}

// Arguments that the reader has typed stay, and otherwise the tool's own are suggested.
function suggestArguments() {
  const declared = Object.entries(JSON.parse(tool.selectedOptions[0]?.dataset.arguments ?? "{}"));
  const pairs = declared.map(([name, type]) => `${JSON.stringify(name)}: ${JSON.stringify(BLANKS[type] ?? "")}`);
  const untouched = typed.value === suggested || !typed.value.trim();
  suggested = pairs.length ? `{${pairs.join(", ")}}` : "";
  if (untouched) typed.value = suggested;
}

function offerTools() {
  const choice = choices[agent.selectedIndex];
  const given = new FormData(form);
  fill(tool, [...(choice?.querySelector("select").options ?? [])]);
  facts.lastElementChild.replaceChildren(...[...(choice?.querySelectorAll(".field") ?? [])].map((each) => each.cloneNode(true)));
  for (const select of facts.elements) select.value = given.get(select.name) ?? "";
  facts.hidden = !facts.elements.length;
  suggestArguments();
}

export function offer(content) {
  const fresh = [...content.children];
  if (fresh.length === choices.length && fresh.every((each, index) => each.isEqualNode(choices[index]))) return;
  const before = [agent.value, tool.value].join();
  choices = fresh;
  fill(agent, choices.map((choice) => choice.firstElementChild));
  offerTools();
  wanted &&= before === [agent.value, tool.value].join();
  document.getElementById("no-agents").hidden = choices.length > 0;
  document.getElementById("trial-fields").hidden = !choices.length;
}

function callChanged() {
  wanted = false;
  withdrawTrial();
}

form.addEventListener("input", ({ target }) => {
  if (target === agent) offerTools();
  if (target === tool) suggestArguments();
  callChanged();
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  wanted = submitted = true;
  result.replaceChildren(notice(document.createElement("p"), "quiet", "Trying…"));
  trial.ask();
});
result.addEventListener("click", ({ target }) => {
  if (target.id === "keep-test") {
    append(document.getElementById("trial-test").value);
    showTab("results");
  }
  if (target.id === "keep-call") {
    earlier.value = `${earlier.value.trimEnd()}\n${target.value}`.trimStart();
    earlier.focus();
    callChanged();
  }
});
