// Keeps a draft of each file for as long as the tab is open, and says when it is not the live text.
import { editor, setText } from "./editor.js";

const PREFIX = "cc2Edit:";
export const file = editor.form.elements.file.value;
const key = PREFIX + file;
const byId = (id) => document.getElementById(id);

// What Start over gives. A program of its own has no digest, and neither has a file that is gone.
let live = { text: editor.defaultValue, digest: editor.form.dataset.digest };
// `base` is the digest of the live text that the draft began from. `undo` and `redo` hold whole earlier drafts.
const saved = JSON.parse(sessionStorage.getItem(key)) ?? { undo: [], redo: [] };
const { undo, redo } = saved;
let base = saved.edited ? saved.base : live.digest;
// The notice that says why the text is what it is.
let news = saved.edited && file ? "restored" : "";
let replacedBy = null;
let kept = true;

const edited = () => editor.value !== live.text;

function save() {
  if (!edited()) base = live.digest;
  try {
    sessionStorage.setItem(key, JSON.stringify({ text: editor.value, base, edited: edited(), undo, redo }));
    kept = true;
  } catch {
    kept = false;
  }
  const behind = Boolean(live.digest) && base !== live.digest;
  const shown = {
    restored: news === "restored" && edited() && Boolean(live.digest) && !behind,
    updated: news === "updated",
    replaced: news === "replaced",
    behind,
    gone: Boolean(file) && !live.digest,
    unsaved: !kept,
    others: byId("other-drafts").hasChildNodes(),
  };
  for (const notice of byId("draft-notices").children) notice.hidden = !shown[notice.dataset.notice];
  byId("undo").hidden = !undo.length;
  byId("redo").hidden = !redo.length;
}

function put(draft, why) {
  base = draft.base;
  setText(draft.text);
  [news, replacedBy] = [why, editor.value];
  save();
}

export function replaceText(text) {
  if (text === editor.value) return;
  undo.push({ text: editor.value, base });
  redo.length = 0;
  put({ text, base: live.digest }, "replaced");
}

function step(from, to) {
  if (!from.length) return;
  to.push({ text: editor.value, base });
  put(from.pop(), "");
}

// After a publish, a text that was not edited follows the live one.
export function followLive({ text, digest, files }) {
  const choice = byId("choose-file");
  const options = new Map([...choice.options].map((option) => [option.value, option]));
  choice.replaceChildren(...[...new Set(["", ...files, file])].map((name) => options.get(name) ?? new Option(name)));
  choice.value = file;
  if (!file || (digest ?? "") === live.digest) return;
  const follows = !edited() && text !== null;
  live = { text: text ?? "", digest: digest ?? "" };
  if (follows) put({ text, base: digest }, "updated");
  else save();
}

editor.addEventListener("input", () => {
  if (news === "updated") news = "";
  save();
});
// Setting a textarea's value empties its own undo history, so Ctrl+Z goes on here when that has run out.
document.addEventListener("keydown", (event) => {
  const typingElsewhere = event.target !== editor && event.target.matches("input, textarea");
  const undoing = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key.toLowerCase() === "z";
  if (!undoing || typingElsewhere || editor.value !== replacedBy || !undo.length) return;
  event.preventDefault();
  step(undo, redo);
});
const actions = {
  "start-over": () => replaceText(live.text),
  "use-live": () => replaceText(live.text),
  "keep-draft": () => put({ text: editor.value, base: live.digest }, "restored"),
  undo: () => step(undo, redo),
  redo: () => step(redo, undo),
};
for (const [id, act] of Object.entries(actions)) {
  byId(id).addEventListener("click", ({ currentTarget: button }) => {
    act();
    if (!button.checkVisibility()) editor.focus({ preventScroll: true });
  });
}
addEventListener("beforeunload", (event) => kept || event.preventDefault());
// A page that Back restores from memory would name the file that was chosen last, and hold an older draft.
addEventListener("pageshow", ({ persisted }) => (persisted ? location.reload() : byId("start").reset()));

for (const other of Object.keys(sessionStorage).sort()) {
  if (other === key || !other.startsWith(PREFIX) || !JSON.parse(sessionStorage[other]).edited) continue;
  const name = other.slice(PREFIX.length);
  const href = name ? `/playground?${new URLSearchParams({ file: name })}` : "/playground";
  byId("other-drafts").append(Object.assign(document.createElement("a"), { href, textContent: name || "a program of its own" }));
}
if (saved.edited) setText(saved.text);
save();
