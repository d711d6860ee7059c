// The server draws the draft again when its shape changes. That drawing is kept, so a reload loses nothing.
import { keepDraft, restoreDraft, showError } from "/static/forms.js";
import { complete } from "/assets/complete.js";

const form = document.querySelector("#edit");
const draft = document.querySelector("#draft");
const drawingKey = `drawing:${form.dataset.keep}`;

function draw(html) {
  const opened = [...draft.querySelectorAll("details[open]")].map((it) => it.id);
  draft.innerHTML = html;
  for (const it of draft.querySelectorAll("details")) it.open = opened.includes(it.id);
}

async function redraw(button) {
  const body = new URLSearchParams(new FormData(form));
  if (button.name) body.set(button.name, button.value);
  const section = button.closest("section")?.id;
  form.ariaBusy = "true";
  draft.inert = true; // what was typed meanwhile would be drawn over
  const answer = await fetch(`${form.getAttribute("action")}/draft`, { method: "POST", body, headers: { Accept: "application/json" } })
    .then((response) => response.json())
    .catch(() => ({ error: "The console is not answering. Start it again and open its new link. Your edits are kept." }));
  form.ariaBusy = null;
  draft.inert = false;
  if (answer.error) {
    button.focus({ preventScroll: true });
    return showError(form, answer.error);
  }
  form.querySelector(".form-error")?.remove();
  draw(answer.html);
  localStorage.setItem(drawingKey, answer.html);
  keepDraft(form);
  draft.querySelectorAll(".completing").forEach(complete);
  const unfilled = draft.querySelector(".condition:not(:has(option:checked:is([value=missing], [value=recorded]))) .value:not(:has(:checked)) input:is([type=checkbox], [value=''])");
  (unfilled ?? document.getElementById(button.id) ?? draft.querySelector(`#${section} button`) ?? draft.querySelector("button")).focus();
}

function forget() {
  localStorage.removeItem(drawingKey);
  localStorage.removeItem(`draft:${form.dataset.keep}`);
}

form.addEventListener("click", ({ target }) => {
  if (target.matches("[data-redraw]")) redraw(target);
  if (target.matches("[data-discard]")) forget();
});
form.addEventListener("accepted", forget);

if (localStorage.getItem(drawingKey)) {
  draw(localStorage.getItem(drawingKey));
  restoreDraft(form);
}
draft.querySelectorAll(".completing").forEach(complete);
