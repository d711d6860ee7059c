import { keepDraft } from "/static/forms.js";

const one = (selector) => document.querySelector(selector);

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-example]")) return;
  const box = target.form.elements.question;
  box.value = target.textContent;
  box.focus();
  keepDraft(box.form);
});

// A draft that was brought back must not sit unseen in a closed section.
for (const box of document.querySelectorAll("#decide details textarea")) box.closest("details").open ||= box.value !== "";

// A fault in a script ends with its line and a pointer under it, which must stay aligned.
function alignPointer(message) {
  const [, words, pointer] = message?.textContent.match(/^([^]*)\n(.*\n *\^+)$/) ?? [];
  if (!pointer) return;
  const lines = Object.assign(document.createElement("span"), { className: "pointer", tabIndex: 0, textContent: pointer });
  message.replaceChildren(words, lines);
  const marks = pointer.split("\n")[1];
  const widest = Math.max(...pointer.split("\n").map((line) => line.length));
  lines.scrollLeft = (lines.scrollWidth * marks.indexOf("^")) / widest - lines.clientWidth / 3;
}

for (const place of document.querySelectorAll("[data-errors]")) {
  new MutationObserver(() => alignPointer(place.lastElementChild)).observe(place, { childList: true });
}

function settleQuestions(send) {
  const firstOpen = () => one("#questions .choices:not(:has(:checked))");

  function moveOn() {
    if (firstOpen()) firstOpen().querySelector("input").focus();
    else send.click();
  }

  // An arrow key also clicks a radio button, but with no count of clicks. It only moves among the choices.
  one("#questions").addEventListener("click", ({ target, detail }) => {
    const choice = target.closest(".choices label")?.control;
    if (choice && detail) (choice.checked = true), keepDraft(choice.form), moveOn();
  });
  document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey, repeat }) => {
    if (!/^[1-9]$/.test(key) || ctrlKey || metaKey || altKey || repeat || target.matches("textarea, input:not([type=radio])")) return;
    const choice = (target.closest(".choices") ?? firstOpen())?.querySelectorAll("input")[key - 1];
    if (choice) choice.click(), moveOn();
  });
}

if (one("#send-answers")) settleQuestions(one("#send-answers"));

const name = one("input[name=by]");
if (name) {
  name.value ||= localStorage.getItem("researcher") ?? "";
  document.addEventListener("submit", () => localStorage.setItem("researcher", name.value));
}

async function load(place) {
  const response = await fetch(place.dataset.load);
  if (!response.ok) return (place.textContent = (await response.json()).error);
  place.innerHTML = await response.text();
  for (const piece of place.querySelectorAll("template[data-into]")) one(`#${piece.dataset.into}`).replaceChildren(piece.content);
}

function follow(page) {
  const shown = {};
  let source;

  function update({ stage, message, parts }) {
    if (stage !== page.dataset.stage) {
      if (page.dataset.view === "working") return stop(), location.reload();
      // What a person is reading or typing is never swapped under them.
      one("#moved-on span").textContent = `This page is out of date. ${stage.startsWith("review") ? "A newer proposal is ready" : `Now: ${message}`}.`;
      one("#moved-on").hidden = one("form[aria-busy=true]") !== null;
    }
    for (const [part, html] of Object.entries(parts)) {
      const place = one(`[data-live=${part}]`);
      if (!place || shown[part] === html) continue;
      const scrolled = place.querySelector("ul")?.scrollTop;
      place.innerHTML = shown[part] = html;
      if (scrolled) place.querySelector("ul").scrollTop = scrolled;
    }
    const announcer = one("#announcer");
    if (announcer && announcer.textContent !== message) announcer.textContent = message;
  }

  function stop() {
    source?.close();
  }

  // A browser allows six connections to a server, so a hidden tab gives its own back.
  function listen() {
    stop();
    if (document.hidden) return;
    source = new EventSource(page.dataset.events);
    source.onmessage = ({ data }) => update(JSON.parse(data));
    source.onopen = () => (one("#offline").hidden = true);
    source.onerror = () => (one("#offline").hidden = false);
  }

  document.addEventListener("visibilitychange", listen);
  listen();
}

function play() {
  let timer;
  let paused = matchMedia("(prefers-reduced-motion: reduce)").matches;

  function schedule() {
    clearTimeout(timer);
    const bar = one("[data-next]");
    if (!bar) return;
    one("[data-pause]").textContent = paused ? "Play" : "Pause";
    if (!paused) timer = setTimeout(advance, bar.dataset.wait, bar.dataset.next);
  }

  async function advance(url) {
    const next = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
    if (paused) return;
    const hadFocus = document.activeElement.matches("[data-pause]");
    one("main").replaceChildren(...next.querySelector("main").children);
    if (hadFocus) one("[data-pause]")?.focus();
    history.replaceState(null, "", url);
    schedule();
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-pause]")) (paused = !paused), schedule();
  });
  schedule();
}

document.querySelectorAll("[data-load]").forEach(load);
document.querySelectorAll("[data-events]").forEach(follow);
if (one("[data-next]")) play();
