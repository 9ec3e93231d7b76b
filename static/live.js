// Keeps the page current. Each change in the store refetches it, and only what differs is patched.
const SILENCE_MS = 12000; // The server pings every 5 seconds.
const RETRY_MS = 2000;

const root = document.documentElement;
const holder = document.getElementById("stream-holder");
let watchdog;

// What the reader has typed, opened or stepped to is theirs, and a refresh leaves it alone.
const TYPED = "textarea, input:not([type=hidden], [type=checkbox], [type=radio])";
Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed: (old, fresh) => !(old.matches?.("[data-keep]") && old.id === fresh.id),
  beforeAttributeUpdated: (name, node) => name !== "open" && !(name === "value" && node.matches(TYPED)),
});

// Options and rows move as a list changes, so a choice is put back by its value and not by its place.
const boxes = () => [...document.querySelectorAll("#frame :is([type=checkbox], [type=radio])")];
const keyOf = (box) => JSON.stringify([box.form?.getAttribute("action"), box.name, box.value]);
let chosen;

function noteChoices() {
  const lists = [...document.querySelectorAll("#frame select:not([multiple])")];
  chosen = { ticks: new Map(boxes().map((box) => [keyOf(box), box.checked])), lists: lists.map((list) => [list, list.name, list.value]) };
}

function restoreChoices() {
  for (const box of boxes()) box.checked = chosen.ticks.get(keyOf(box)) ?? box.checked;
  for (const [list, name, value] of chosen.lists) {
    if (list.name === name && list.value !== value && [...list.options].some((option) => option.value === value)) list.value = value;
  }
}

export function refresh() {
  const fetcher = holder.querySelector("[hx-get]");
  if (fetcher) htmx.trigger(fetcher, "sse:changed");
}

function show(state) {
  if (root.dataset.connection === state) return;
  root.dataset.connection = state;
  document.getElementById("connection").textContent = { live: "Live", lost: "Offline" }[state];
  document.getElementById("connection-lost").hidden = state !== "lost";
}

function reconnectIn(delay) {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => {
    show("lost");
    connect();
  }, delay);
}

// A hidden tab lets go of its stream, because a browser allows only six to one host.
function connect() {
  clearTimeout(watchdog);
  htmx.swap(holder, document.hidden ? "" : document.getElementById("stream").innerHTML, { swapStyle: "innerHTML" });
  if (!document.hidden) reconnectIn(SILENCE_MS);
}

function lost() {
  show("lost");
  reconnectIn(RETRY_MS);
}

holder.addEventListener("htmx:sseError", lost);
holder.addEventListener("htmx:sseMessage", () => {
  if (root.dataset.connection !== "lost") reconnectIn(SILENCE_MS);
});
holder.addEventListener("htmx:sseOpen", () => reconnectIn(SILENCE_MS));
// The page counts as live once it has caught up, which a stream alone does not show: the store may be down.
holder.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.xhr.status !== 200) return lost();
  restoreChoices();
  show("live");
  reconnectIn(SILENCE_MS);
  htmx.trigger(document.body, "refreshed");
});
holder.addEventListener("htmx:beforeOnLoad", noteChoices);
holder.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.path = document.body.dataset.refresh || location.pathname + location.search;
});
document.addEventListener("visibilitychange", connect);
addEventListener("online", connect);
addEventListener("offline", lost);
document.addEventListener("DOMContentLoaded", connect);
