// The tabs beside the editor, and the search box of the reference.
const tabs = [...document.querySelectorAll("#beside [role=tab]")];
const panelOf = (tab) => tab.getAttribute("aria-controls");

export function showTab(name) {
  for (const tab of tabs) {
    const chosen = panelOf(tab) === name;
    tab.setAttribute("aria-selected", chosen);
    tab.tabIndex = chosen ? 0 : -1;
    document.getElementById(panelOf(tab)).hidden = !chosen;
  }
}

tabs.forEach((tab, index) => {
  tab.addEventListener("click", () => showTab(panelOf(tab)));
  tab.addEventListener("keydown", ({ key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const next = by && tabs.at((index + by) % tabs.length);
    next?.focus();
    next?.click();
  });
});

const reference = document.getElementById("reference");
reference.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  for (const section of reference.querySelectorAll("details")) {
    for (const entry of section.querySelectorAll("li")) entry.hidden = !entry.textContent.toLowerCase().includes(wanted);
    const matches = section.querySelectorAll("li:not([hidden])").length;
    section.querySelector(".aside").textContent = matches;
    section.hidden = !matches;
    section.open = Boolean(wanted);
  }
  document.getElementById("no-entries").hidden = Boolean(reference.querySelector("details:not([hidden])"));
});
