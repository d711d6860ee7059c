// Forms are posted in the background, so a refusal appears in place and nothing typed is lost.
// A form with data-keep="KEY" also keeps its draft in this browser until it is accepted.

const draftKey = (form) => `draft:${form.dataset.keep}`;
const typedIn = (form) => [...form.elements].filter((it) => it.name && !["hidden", "submit"].includes(it.type));
const isTicked = (control) => ["checkbox", "radio"].includes(control.type);

export function keepDraft(form) {
  if (form?.dataset.keep) localStorage.setItem(draftKey(form), new URLSearchParams(new FormData(form)));
}

export function restoreDraft(form) {
  const stored = localStorage.getItem(draftKey(form));
  if (stored === null) return;
  const draft = new URLSearchParams(stored);
  for (const control of typedIn(form)) {
    if (isTicked(control)) control.checked = draft.getAll(control.name).includes(control.value);
    else if (draft.has(control.name)) control.value = draft.getAll(control.name).at(-1);
  }
}

export function showError(form, message) {
  form.querySelector(".form-error")?.remove();
  const alert = Object.assign(document.createElement("p"), { className: "notice bad form-error", textContent: message });
  alert.setAttribute("role", "alert");
  (form.querySelector("[data-errors]") ?? form).append(alert);
  alert.scrollIntoView({ block: "nearest" });
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { Accept: "application/json" } });
    return await response.json();
  } catch {
    return { error: "The server is not answering. Start it again and open its new link. What you typed is kept." };
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  const answer = await send(form, event.submitter);
  if (answer.location) {
    localStorage.removeItem(draftKey(form));
    form.dispatchEvent(new Event("accepted"));
    location.assign(answer.location);
  } else {
    form.ariaBusy = null;
    showError(form, answer.error);
  }
});

document.addEventListener("input", (event) => keepDraft(event.target.form));
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
document.querySelectorAll("form[data-keep]").forEach(restoreDraft);
