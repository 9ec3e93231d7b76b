// Checks the text whenever it, the live program or the connection changes. Until then no verdict is shown.
import { file, followLive, replaceText } from "./playground/drafts.js";
import { colour, editor, goTo } from "./playground/editor.js";
import { notice, requester } from "./playground/requests.js";
import { showTab } from "./playground/tabs.js";
import { offer, repeatTrial, withdrawTrial } from "./playground/trial.js";

const TYPING_MS = 300;
const root = document.documentElement;
const verdict = document.getElementById("verdict");
const results = document.getElementById("results");
let edition = Number(editor.form.dataset.edition);
let connectionLost = false;

const check = requester("/playground", [editor.form], {
  show(content) {
    const fresh = content.getElementById("verdict");
    const choices = content.getElementById("choices");
    colour(content.getElementById("coloured").content);
    if (choices) offer(choices.content);
    verdict.className = fresh.className;
    verdict.replaceChildren(...fresh.childNodes);
    results.replaceChildren(...content.getElementById("results").childNodes);
    results.classList.remove("outdated");
    repeatTrial();
    if (Number(fresh.dataset.edition) !== edition) catchUp();
  },
  fail: (problem) => notChecked("bad", problem),
});

function notChecked(tone, why) {
  notice(verdict, tone, "Not checked.", why);
  results.replaceChildren();
}

function checkAgain(delay) {
  notice(verdict, "quiet", "Checking…");
  results.classList.add("outdated");
  withdrawTrial();
  check.ask(delay);
}

async function read(address) {
  const answer = await fetch(address);
  if (!answer.ok) throw new Error(`${address} answered ${answer.status}`);
  return answer.json();
}

async function catchUp() {
  try {
    if ((await read("/playground/edition")) === edition) return;
    checkAgain(TYPING_MS);
    const live = await read(`/api/playground?${new URLSearchParams({ file })}`);
    edition = live.edition;
    followLive(live);
  } catch {
    // Nobody knows which generation is current, and a check either finds out or says why it cannot.
    checkAgain(TYPING_MS * 10);
  }
}

editor.addEventListener("input", () => checkAgain(TYPING_MS));
// The frame refreshes itself on each change in the store, which is rarely a publish.
document.getElementById("stream-holder").addEventListener("htmx:afterRequest", ({ detail }) => detail.successful && catchUp());
new MutationObserver(() => {
  const lost = root.dataset.connection === "lost";
  if (lost) {
    check.cancel();
    withdrawTrial();
    notChecked("warn", ["The connection is lost. The text is checked when it is back."]);
  } else if (connectionLost) checkAgain();
  connectionLost = lost;
}).observe(root, { attributeFilter: ["data-connection"] });

// An example is a program of its own, so from a live file it opens in the other draft.
function loadExample(name) {
  if (file) return location.assign(`/playground?${new URLSearchParams({ example: name })}`);
  const button = [...document.querySelectorAll("[data-example]")].find((each) => each.dataset.example === name);
  if (!button) return;
  replaceText(button.parentElement.querySelector("template").content.textContent);
  showTab("results");
  goTo(1);
}

document.getElementById("examples").addEventListener("click", ({ target }) => {
  const name = target.closest("[data-example]")?.dataset.example;
  if (name) loadExample(name);
});

checkAgain();
const example = new URLSearchParams(location.search).get("example");
if (example && !file) {
  history.replaceState(null, "", "/playground");
  loadExample(example);
}
const [, line] = location.hash.match(/^#L(\d+)$/) ?? [];
if (line) goTo(Number(line));
