// Keeps what a reviewer has typed in a call's form until they send or discard it: through refreshes, reloads, another
// person's answer, and the card's move to another page of the inbox.
import { refresh } from "./live.js";

const STORED = "cc2Drafts";
const KEEP = "X-Keep";

const forms = () => [...document.querySelectorAll("form.answer")];
const idOf = (form) => form.dataset.stepId;
const shownVersion = (form) => form.elements.expected_version?.value;
const editorOf = (form) => form.querySelector(".edit textarea");
const untouched = (field) => field.defaultValue ?? "";

// By call: the page it was typed on, the version of the call that it answers, and each changed field by its id.
const drafts = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
// By call: the version that this page first showed. A refresh may replace it after its reader has read it.
const firstShown = new Map();
const readVersion = (form) => drafts[idOf(form)]?.version ?? firstShown.get(idOf(form)) ?? shownVersion(form);
const sending = new Set();
const place = () => location.pathname + location.search;

function save() {
  try {
    sessionStorage.setItem(STORED, JSON.stringify(drafts));
  } catch {
    // A draft too large for the storage still lasts as long as the page.
    sessionStorage.removeItem(STORED);
  }
}

function note(field) {
  const { form } = field;
  const draft = (drafts[idOf(form)] ??= { version: readVersion(form), fields: {} });
  draft.place = place();
  draft.fields[field.id] = { label: field.dataset.draft, value: field.value, tag: field.localName };
  if (field.value === untouched(field)) delete draft.fields[field.id];
  if (!Object.keys(draft.fields).length) delete drafts[idOf(form)];
  save();
}

function forget(form) {
  delete drafts[idOf(form)];
  firstShown.delete(idOf(form));
  form.querySelector(".form-error").replaceChildren();
  save();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function remark(className, text, button, onclick, ...children) {
  const action = element("button", { type: "button", className: "button small", onclick }, button);
  return element("div", { className }, element("p", {}, text), ...children, action);
}

function copyOf({ label, value, tag }) {
  const field = tag === "textarea" ? element(tag, { className: "mono", rows: Math.min(value.split("\n").length, 16) }) : element("input", {});
  Object.assign(field, { value, readOnly: true });
  return element("label", { className: "field" }, element("span", { className: "label" }, label), field);
}

function acceptChange(form) {
  firstShown.set(idOf(form), shownVersion(form));
  if (drafts[idOf(form)]) drafts[idOf(form)].version = shownVersion(form);
  save();
  show(form);
}

function discardUnsent(form) {
  const { fields } = drafts[idOf(form)];
  for (const id of Object.keys(fields)) if (!document.getElementById(id)) delete fields[id];
  if (!Object.keys(fields).length) forget(form);
  save();
  show(form);
  refresh();
}

// Brings a form into line with its draft.
function show(form) {
  const draft = drafts[idOf(form)];
  for (const field of form.querySelectorAll("[data-draft]")) {
    const value = draft?.fields[field.id]?.value ?? untouched(field);
    if (field.value !== value) field.value = value;
  }
  form.toggleAttribute("data-edited", Boolean(draft?.fields[editorOf(form)?.id]));

  const waits = sending.has(idOf(form));
  const unsent = waits ? [] : Object.entries(draft?.fields ?? {}).filter(([id]) => !document.getElementById(id));
  const changed = !waits && Boolean(shownVersion(form)) && readVersion(form) !== shownVersion(form);
  const remarks = form.querySelector(".remarks");
  const state = JSON.stringify([changed && shownVersion(form), unsent.map(([id]) => id)]);
  if (remarks.dataset.state === state) return;
  remarks.dataset.state = state;
  remarks.replaceChildren();
  if (changed) {
    const text = "This call has changed since it was first shown. Read it again before you answer.";
    // On a phone, the card's heading is far above its buttons.
    const call = element("div", {}, ...form.closest(".call").querySelector("h2").cloneNode(true).childNodes);
    remarks.append(remark("notice warn", text, "I have read it", () => acceptChange(form), call));
  }
  if (unsent.length) {
    const copies = unsent.map(([, each]) => copyOf(each));
    remarks.append(remark("", "What you typed was not used:", "Discard", () => discardUnsent(form), ...copies));
  }
}

function askForecast(form) {
  const editor = editorOf(form);
  if (editor && (form.hasAttribute("data-edited") || editor.closest("details").open)) htmx.trigger(editor, "forecast");
}

function showAll() {
  for (const form of forms()) {
    if (shownVersion(form)) firstShown.set(idOf(form), readVersion(form));
    show(form);
    askForecast(form);
  }
}

function isInUse(form) {
  const typing = document.activeElement?.matches("[data-draft]") && form.contains(document.activeElement);
  return idOf(form) in drafts || sending.has(idOf(form)) || typing || form.querySelector(".edit[open], .form-error:not(:empty)");
}

// The cards that a refresh must keep, each with its position. After a reload, they include those typed in on this page.
function kept() {
  const cards = [...document.querySelectorAll("article.call")].map((card) => card.id);
  const typedHere = Object.keys(drafts).filter((id) => drafts[id].place === place());
  const ids = new Set([...forms().filter(isInUse).map(idOf), ...typedHere]);
  return [...ids].map((id) => `${id}:${Math.max(cards.indexOf(id), 0)}`);
}

document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-draft]")) return;
  note(target);
  show(target.form);
  if (target === editorOf(target.form)) target.form.querySelector(".forecast").setAttribute("aria-busy", "true");
});

document.addEventListener("toggle", ({ target }) => target.matches(".edit") && askForecast(target.closest("form")), true);

// With two answers side by side, Enter in a field must not choose one.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("form.answer :is(input, select)")) event.preventDefault();
});

document.addEventListener("click", (event) => {
  const { target } = event;
  // If the first click of two was refused as the call had changed, the second would approve it unread.
  if (event.detail > 1 && target.closest("button[name=answer]")) event.preventDefault();
  target.closest("[data-dismiss]")?.closest(".toast").remove();
  if (!target.closest("[data-undo]")) return;
  const editor = editorOf(target.closest("form"));
  editor.value = untouched(editor);
  editor.dispatchEvent(new Event("input", { bubbles: true }));
});

// A toast whose call has not ended stays in the page, and comes back with the news.
document.addEventListener("animationend", ({ target }) => {
  if (!target.matches(".toast")) return;
  if (target.hasAttribute("hx-get")) target.hidden = true;
  else target.remove();
});

document.addEventListener("htmx:configRequest", ({ detail }) => {
  const { elt, parameters, headers } = detail;
  if (elt.closest("#stream-holder")) headers[KEEP] = kept().join(",");
  if (!elt.matches("form.answer")) return;
  // The answer is to the call as it was when its reviewer read it.
  parameters.expected_version = readVersion(elt);
  if (!elt.hasAttribute("data-edited") || parameters.answer !== "approve") delete parameters.arguments;
});

document.addEventListener("htmx:beforeSend", ({ detail: { elt } }) => {
  if (!elt.matches("form.answer")) return;
  sending.add(idOf(elt));
  elt.querySelector(".form-error").replaceChildren();
});

// A card may have come into use after the refresh was asked for.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const asked = detail.requestConfig.headers[KEEP];
  if (asked === undefined) return;
  const lost = forms().filter(isInUse).map(idOf).filter((id) => !asked.includes(id) && !detail.serverResponse.includes(`id="${id}"`));
  if (!lost.length) return;
  detail.shouldSwap = false;
  refresh();
});

document.addEventListener("htmx:afterRequest", ({ detail: { requestConfig, xhr } }) => {
  const { elt } = requestConfig;
  if (elt.matches(".edit textarea")) {
    const forecast = elt.form?.querySelector(".forecast");
    if (!xhr.status) forecast?.replaceChildren(element("p", { className: "refusal" }, "The server did not answer, so there is no forecast."));
    if (requestConfig.parameters.arguments === elt.value) forecast?.removeAttribute("aria-busy");
  }
  if (!elt.matches("form.answer")) return;
  sending.delete(idOf(elt));
  if (xhr.status === 200) {
    forget(elt);
    elt.querySelector(".edit")?.removeAttribute("open");
    if (elt.contains(document.activeElement)) document.activeElement.blur();
  }
  // The refusal has told them of the change.
  if (xhr.status === 409 && shownVersion(elt)) acceptChange(elt);
  show(elt);
  refresh();
});

document.body.addEventListener("refreshed", showAll);
document.addEventListener("DOMContentLoaded", showAll);
