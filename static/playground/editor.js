// The editor is a transparent textarea over its own coloured copy, which the server sends with each check.
export const editor = document.getElementById("source");
const backdrop = document.getElementById("backdrop");
const BOM = "\ufeff";

// Until the check comes, the edited lines are shown plain and the rest keep their colours.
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

export function colour(lines) {
  // An escape would push its line out of step with the textarea, so it becomes a label above the character.
  for (const unseen of lines.querySelectorAll(".unseen")) {
    unseen.dataset.escape = unseen.textContent;
    unseen.textContent = JSON.parse(`"${unseen.textContent}"`);
  }
  backdrop.replaceChildren(lines);
}

export function setText(text) {
  editor.value = text;
  editor.dispatchEvent(new Event("input"));
}

// The compiler counts characters and skips a byte order mark, while a textarea counts UTF-16 units.
export function goTo(line, column = 1) {
  const mark = editor.value.startsWith(BOM) ? 1 : 0;
  const lines = editor.value.slice(mark).split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")];
  const offset = mark + before.join("\n").length;
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(offset, offset);
  backdrop.children[line - 1]?.scrollIntoView({ block: "center", inline: "start" });
}

// Unlike setting the value, this keeps the undo history.
const type = (text) => document.execCommand("insertText", false, text);

export function append(block) {
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(editor.value.length, editor.value.length);
  const gap = editor.value.endsWith("\n") ? "\n" : "\n\n";
  const line = (editor.value + gap).split("\n").length;
  type(`${gap}${block}\n`);
  goTo(line);
}

editor.addEventListener("input", mirror);
editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
  event.preventDefault();
  type(`\n${line.match(/^[ \t]*/)[0]}${/\bdo\s*$/.test(line) ? "  " : ""}`);
});
// A file's byte order mark is an error anywhere but at the start of the text.
editor.addEventListener("paste", (event) => {
  const text = event.clipboardData.getData("text/plain");
  if (!text.startsWith(BOM) || editor.selectionStart === 0) return;
  event.preventDefault();
  type(text.slice(1));
});
document.addEventListener("click", ({ target }) => {
  const place = target.closest("[data-line]")?.dataset;
  if (place) goTo(Number(place.line), Number(place.column));
});

mirror();
