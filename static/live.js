// Keeps the page current. Each change in the store refetches it, and only what differs is patched.
const SILENCE_MS = 12000; // The server pings every 5 seconds.
const RETRY_MS = 2000;

const root = document.documentElement;
const holder = document.getElementById("stream-holder");
let watchdog;

// What the reader has typed, opened or stepped to is theirs, and a refresh leaves it alone.
Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed: (old, fresh) => !(old.matches?.("[data-keep]") && old.id === fresh.id),
  beforeAttributeUpdated: (name) => !["value", "checked", "selected", "open"].includes(name),
});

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
  show("live");
  reconnectIn(SILENCE_MS);
});
holder.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.path = document.body.dataset.refresh || location.pathname + location.search;
});
document.addEventListener("visibilitychange", connect);
addEventListener("online", connect);
addEventListener("offline", lost);
document.addEventListener("DOMContentLoaded", connect);
