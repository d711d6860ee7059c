// Forms are posted in the background, so a refusal appears in place and nothing typed is lost.
// A form with data-keep="KEY" also keeps its draft in this browser until it is accepted.
// A file input with data-upload="/path" sends its files there first, and the form names them as `upload`.

const PIECE_BYTES = 2 * 2 ** 20; // the most that the server takes at once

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

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body, headers: { Accept: "application/json" } });
  return await response.json();
}

async function upload(picker, batch) {
  for (const file of picker.files) {
    let offset = 0;
    do {
      const place = new URLSearchParams({ name: file.name, offset });
      const answer = await post(`${picker.dataset.upload}/${batch}?${place}`, file.slice(offset, offset + PIECE_BYTES));
      if (answer.error) return answer;
      offset += PIECE_BYTES;
    } while (offset < file.size);
  }
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const picker = form.querySelector("[data-upload]");
  try {
    if (picker?.files.length) {
      body.set("upload", crypto.randomUUID());
      const refusal = await upload(picker, body.get("upload"));
      if (refusal) return refusal;
    }
    return await post(form.getAttribute("action"), body);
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
