// The editor is a transparent textarea over its own coloured copy, which the server sends with each answer.
const editor = document.getElementById("source");
const backdrop = document.getElementById("backdrop");
const form = editor.form;
const draft = `cc2Draft:${form.elements.file.value}`;
let sent;

// Until the answer comes, the edited lines are shown plain and the rest keep their colours.
function mirror() {
  const lines = editor.value.split("\n");
  const shown = [...backdrop.children];
  const most = Math.min(lines.length, shown.length);
  let head = 0;
  let tail = 0;
  while (head < most && shown[head].textContent === lines[head]) head++;
  while (head + tail < most && shown.at(-1 - tail).textContent === lines.at(-1 - tail)) tail++;
  const fresh = document.createDocumentFragment();
  for (const line of lines.slice(head, lines.length - tail)) {
    fresh.append(Object.assign(document.createElement("div"), { textContent: line }));
  }
  shown.slice(head, shown.length - tail).forEach((line) => line.remove());
  backdrop.insertBefore(fresh, backdrop.children[head] ?? null);
}

editor.addEventListener("input", () => {
  mirror();
  document.getElementById("findings").classList.add("outdated");
  if (editor.value.length <= form.dataset.limit) sessionStorage[draft] = editor.value;
});

form.addEventListener("htmx:configRequest", () => {
  sent = editor.value;
});

document.getElementById("findings").addEventListener("htmx:afterSwap", ({ currentTarget: findings }) => {
  const coloured = findings.querySelector("template");
  if (sent !== editor.value) return;
  findings.classList.remove("outdated");
  if (coloured) backdrop.replaceChildren(coloured.content.cloneNode(true));
});

editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
  event.preventDefault();
  // Unlike setting the value, this keeps the undo history.
  document.execCommand("insertText", false, `\n${line.match(/^\s*/)[0]}${/\bdo\s*$/.test(line) ? "  " : ""}`);
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("#start-over")) {
    delete sessionStorage[draft];
    editor.value = editor.defaultValue;
    editor.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const place = target.closest("[data-line]")?.dataset;
  if (!place) return;
  const before = editor.value.split("\n").slice(0, place.line - 1);
  const offset = before.reduce((sum, line) => sum + line.length + 1, place.column - 1);
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(offset, offset);
  backdrop.children[place.line - 1]?.scrollIntoView({ block: "center" });
});

if (sessionStorage[draft] !== undefined) editor.value = sessionStorage[draft];
mirror();
