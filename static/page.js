// Small behaviours that every page shares: ages, forms, the trace stepper, the theme and the keyboard.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function age(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? units[3];
  return `${Math.max(0, Math.floor(seconds / size))}${unit}`;
}

// Ages count from the server's clock, which may differ from this one.
const skew = Date.now() - Date.parse(document.body.dataset.now);
setInterval(() => {
  for (const time of all("time[data-age]")) {
    const text = age((Date.now() - skew - Date.parse(time.dateTime)) / 1000) + time.dataset.age;
    if (time.textContent !== text) time.textContent = text;
  }
}, 1000);

// A second click would only be refused, and its refusal would hide the first one's result.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches(".visitor")) sessionStorage.removeItem("cc2Drafts");
  if (form.method !== "post" || form.hasAttribute("hx-post")) return;
  if (form.dataset.sent) event.preventDefault();
  form.dataset.sent = "yes";
});
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const form of all("form[data-sent]")) delete form.dataset.sent;
  document.getElementById("done").hidden = true;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

// The notice of an action is for whoever took it, so it is no part of the address.
const address = new URL(location);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

// A refused form brings its error with it, and htmx would drop that unless told otherwise.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.xhr.getResponseHeader("HX-Reswap")) detail.shouldSwap = true;
});
document.addEventListener("htmx:sendError", ({ target }) => {
  const slot = target.querySelector(".form-error");
  if (slot) slot.textContent = "The server did not answer. Check the result before you try again.";
});
document.addEventListener("htmx:responseError", ({ target, detail: { xhr } }) => {
  const slot = target.querySelector(".form-error");
  if (!slot || xhr.getResponseHeader("HX-Reswap")) return;
  slot.textContent = xhr.status === 401
    ? "You are no longer signed in, so nothing was changed. Reload the page and sign in."
    : `The server answered with the status ${xhr.status}. Check the result before you try again.`;
});

function stepTo(stepper, wanted) {
  const moves = all("[data-step]", stepper);
  const step = Math.max(0, Math.min(wanted, moves.length - 1));
  stepper.dataset.at = step;
  moves.forEach((move, index) => {
    move.classList.toggle("ahead", index > step);
    move.setAttribute("aria-current", index === step ? "step" : "false");
  });
  for (const fact of all("[data-flips]", stepper)) {
    const flips = fact.dataset.flips.split(" ").filter(Boolean).map(Number);
    const value = (fact.dataset.start === "true") !== (flips.filter((flip) => flip <= step).length % 2 === 1);
    fact.dataset.value = fact.querySelector(".value").textContent = value;
    fact.classList.toggle("changed", flips.includes(step));
  }
  for (const thought of all("[data-first]", stepper)) {
    const [first, last] = [Number(thought.dataset.first), Number(thought.dataset.last)];
    thought.hidden = step < first || step > last;
    thought.classList.toggle("changed", step > 0 && step === first);
  }
  stepper.querySelector(".position").textContent = step ? `Move ${step} of ${moves.length - 1}` : "The start";
  stepper.classList.toggle("ended", step === moves.length - 1);
  const list = stepper.querySelector(".moves");
  list.scrollTop = moves[step].offsetTop - list.clientHeight / 2;
  return step;
}

function stepAndRemember(stepper, step) {
  history.replaceState(null, "", `#${stepper.id}.${stepTo(stepper, step)}`);
}

const [, traceId, traceStep] = location.hash.match(/^#(.+)\.(\d+)$/) ?? [];
const linkedTrace = document.getElementById(traceId);
if (linkedTrace) {
  stepTo(linkedTrace, Number(traceStep));
  linkedTrace.scrollIntoView({ block: "center" });
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.cc2Theme = dataset.theme = dark ? "light" : "dark";
}

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-step], [data-step-by]");
  if (control) {
    const stepper = control.closest(".stepper");
    const { step, stepBy } = control.dataset;
    stepAndRemember(stepper, step ? Number(step) : Number(stepper.dataset.at) + Number(stepBy));
  }
  const row = target.closest("tr[data-row]");
  if (row && !target.closest("a, input, label") && getSelection().isCollapsed) location.href = row.dataset.row;
  if (target.closest("#theme")) switchTheme();
  if (target.closest("#show-keys")) document.getElementById("keys").showModal();
});

function moveAmongRows(by) {
  const rows = all("main [data-row]");
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[Math.max(0, Math.min(current + by, rows.length - 1))];
  row?.querySelector(`a[href="${row.dataset.row}"]`).focus();
}

let previousKey;
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input:not([type=checkbox]), textarea, select")) return;
  const stepper = target.closest(".stepper");
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (previousKey === "g") all("nav [data-key]").find((link) => link.dataset.key === key)?.click();
  else if (stepper && by) stepAndRemember(stepper, Number(stepper.dataset.at) + by);
  else if (key === "j" || key === "k") moveAmongRows(key === "j" ? 1 : -1);
  else if (key === "?") document.getElementById("keys").showModal();
  else if (key === "/") {
    event.preventDefault();
    document.querySelector("main [type=search]")?.focus();
  }
  previousKey = key;
});

document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
