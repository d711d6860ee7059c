// The edit form grows by pieces that the server draws. Its shape is kept with its draft, so a reload loses nothing.
import { keepDraft, restoreDraft, showError } from "/static/forms.js";

const form = document.querySelector("#edit");
const plan = document.querySelector("#plan");
const shapeKey = `shape:${form.dataset.keep}`;

function chip(name, value, text, checked) {
  const label = Object.assign(document.createElement("label"), { className: "tick chip" });
  label.append(Object.assign(document.createElement("input"), { type: "checkbox", name, value, checked }), text);
  return label;
}

function offerCohorts() {
  const nameOf = (cohort) => ((it) => it.value ?? it.textContent)(cohort.querySelector("[data-name]")) || "New cohort";
  const cohorts = new Map([...plan.querySelectorAll("[data-cohort]")].map((it) => [it.dataset.cohort, nameOf(it)]));
  for (const place of plan.querySelectorAll("[data-cohorts]")) {
    const boxes = new Map([...place.querySelectorAll("input")].map((box) => [box.value, box]));
    for (const [id, box] of boxes) cohorts.has(id) ? (box.nextSibling.data = cohorts.get(id)) : box.parentNode.remove();
    for (const [id, name] of cohorts) if (!boxes.has(id)) place.append(chip(place.dataset.cohorts, id, name, false));
  }
}

function reshaped() {
  offerCohorts();
  keepDraft(form);
  localStorage.setItem(shapeKey, plan.innerHTML);
}

async function fetchInto(place, path, choice, replace) {
  const url = new URL(path, location);
  if (choice !== undefined) url.searchParams.set("choice", choice);
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) return showError(form, "The console is not answering. Start it again and open its new link. Your edits are kept.");
  const html = await response.text();
  if (replace) place.innerHTML = html;
  else place.insertAdjacentHTML("beforeend", html);
  reshaped();
}

function forget() {
  localStorage.removeItem(shapeKey);
  localStorage.removeItem(`draft:${form.dataset.keep}`);
}

form.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-add]")) {
    const items = target.closest("[data-list]").querySelector("[data-items]");
    await fetchInto(items, target.dataset.add, target.parentNode.querySelector("select")?.value, false);
    items.lastElementChild?.querySelector("input:not([type=hidden]), select")?.focus();
  } else if (target.matches("[data-remove]")) {
    const list = target.closest("[data-list]");
    target.closest("[data-part]").remove();
    list.querySelector(":scope > p > [data-add]").focus();
    reshaped();
  } else if (target.matches("[data-discard]")) forget();
});

form.addEventListener("change", ({ target }) => {
  if (target.matches("[data-fill]")) fetchInto(target.nextElementSibling, target.dataset.fill, target.value, true);
  if (target.matches("[data-name]")) reshaped();
  if (target.matches("[data-tick]") && target.value) {
    target.before(chip(target.dataset.tick, target.value, target.selectedOptions[0].text, true));
    target.value = "";
    reshaped();
  }
});

form.addEventListener("toggle", ({ target }) => {
  const place = target.lastElementChild;
  if (target.dataset.open && target.open && !place.children.length) fetchInto(place, target.dataset.open, undefined, true);
}, true);

form.addEventListener("accepted", forget);

if (localStorage.getItem(shapeKey)) {
  plan.innerHTML = localStorage.getItem(shapeKey);
  restoreDraft(form);
  offerCohorts();
}
