// Ticking a second generation or revision opens their diff. The tab remembers the first across pages and searches.
const notice = document.getElementById("ticked");
const action = notice?.dataset.compare;
const key = `cc2Ticked ${action}`;
const ticked = () => JSON.parse(sessionStorage.getItem(key));

function show() {
  const first = ticked();
  for (const box of document.querySelectorAll("[name=pick]")) box.checked = box.value === first?.value;
  notice.hidden = !first;
  notice.querySelector("strong").textContent = first?.name ?? "";
}

function untick() {
  sessionStorage.removeItem(key);
  show();
}

function tick({ target: box }) {
  if (box.name !== "pick") return;
  if (!box.checked) return untick();
  const first = ticked();
  const picked = { value: box.value, order: Number(box.dataset.order), name: box.ariaLabel.replace("Compare ", "") };
  if (!first) {
    sessionStorage.setItem(key, JSON.stringify(picked));
    return show();
  }
  sessionStorage.removeItem(key);
  const [older, newer] = [first, picked].sort((a, b) => a.order - b.order);
  location.href = `${action}?${new URLSearchParams({ old: older.value, new: newer.value })}`;
}

if (notice) {
  document.addEventListener("change", tick);
  notice.querySelector("button").addEventListener("click", untick);
  document.addEventListener("htmx:afterSwap", show);
  addEventListener("pageshow", show);
  show();
}
