// Asks the server about the text. An answer is shown only if nothing has changed since it was asked for.
const RETRY_MS = 3000;
// Longer than all the steps of a check, with others waiting before it.
const PATIENCE_MS = 120000;

async function post(address, forms) {
  const body = new URLSearchParams(forms.flatMap((form) => [...new FormData(form)]));
  const content = document.createElement("template");
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const answer = await fetch(address, { method: "POST", body, headers: { "HX-Request": "true" }, signal });
    content.innerHTML = await answer.text();
    if (answer.ok) return { content: content.content };
    const said = content.content.querySelector(".refusal");
    const unsaid = answer.status === 401 ? "You are signed out. Reload the page; the draft is kept." : `The server answered ${answer.status}.`;
    return { problem: said ? [...said.childNodes] : [unsaid], passing: answer.status === 429 || answer.status > 500 };
  } catch {
    return { problem: ["The server did not answer. Trying again…"], passing: true };
  }
}

// One request is under way at a time, since the server checks one text at a time.
export function requester(address, forms, { show, fail }) {
  let version = 0;
  let timer;
  let turn = Promise.resolve();

  async function send(asked) {
    if (asked !== version) return;
    const { content, problem, passing } = await post(address, forms);
    if (asked !== version) return;
    if (content) show(content);
    else fail(problem);
    if (passing) ask(RETRY_MS);
  }

  function cancel() {
    clearTimeout(timer);
    return ++version;
  }

  function ask(delay = 0) {
    const asked = cancel();
    timer = setTimeout(() => (turn = turn.then(() => send(asked)).catch(reportError)), delay);
  }

  return { ask, cancel };
}

export function notice(element, tone, headline, rest = []) {
  element.className = `notice ${tone}`;
  element.replaceChildren(Object.assign(document.createElement("strong"), { textContent: headline }), " ", ...rest);
  return element;
}
