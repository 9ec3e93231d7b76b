// The heading, the button and the address follow a confirmation form's choice, so a reload or Back keeps it.
const choice = document.querySelector("[data-choice]");

function follow() {
  // A title folds runs of ordinary spaces.
  const action = choice.selectedOptions[0].dataset.action.replace(/ {2,}/g, (run) => "\u00a0".repeat(run.length));
  document.querySelector("h1").textContent = `${action}?`;
  document.getElementById("confirm").textContent = action;
  document.title = document.title.replace(/^(\(\d+\) )?.*( · cc2)$/, (_, waiting = "", end) => waiting + action + end);
  const address = new URL(location);
  if (choice.value) address.searchParams.set(choice.name, choice.value);
  else address.searchParams.delete(choice.name);
  history.replaceState(null, "", address);
}

if (choice) {
  choice.addEventListener("change", follow);
  addEventListener("pageshow", follow);
}
