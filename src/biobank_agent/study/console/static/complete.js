// Suggests variables, levels and calls in a script. Each word is { text, hint, levels }, written as R writes it.
const MOST_SHOWN = 8;
const NAME = "[\\p{L}\\p{N}_.]+";
// A comparison up to the caret: its variable, any levels already listed, and the start of the next.
const LEVEL = new RegExp(`(${NAME}|\`[^\`]+\`)\\s*(?:[=!]=\\s*|%in%\\s*c\\(\\s*(?:"[^"]*",\\s*)*)("[^"]*)?$`, "u");
const WORD = new RegExp(`(\`[^\`]*|${NAME})$`, "u");

const bare = (text) => text.replace(/^[`"]/, "").toLowerCase();
const isOpen = (text, quote) => text.split(quote).length % 2 === 0;

// What was typed of the word at the caret, and the words that it could become.
function suggestions(line, words) {
  const [, variable, begun = ""] = line.match(LEVEL) ?? [];
  const levels = words.find((word) => word.text === variable)?.levels;
  if (levels?.length) return [begun, levels.filter((it) => bare(it).startsWith(bare(begun))).map((text) => ({ text, hint: "" }))];
  const typed = (isOpen(line, "`") ? line : line.split("`").at(-1)).match(WORD)?.[0];
  const isCode = /^(\s+[^:]+|where):\s|[(~]|<-/.test(line) && !/^(question|purpose|ethics_reference):/.test(line);
  if (!typed || !isCode || isOpen(line, '"') || /^[\d.]+$/.test(typed)) return ["", []];
  const starting = words.filter((word) => bare(word.text).startsWith(bare(typed)));
  starting.sort((one, other) => (other.text === typed) - (one.text === typed));
  const holding = words.filter((word) => typed.length > 2 && `${word.text} ${word.levels.length ? word.hint : ""}`.toLowerCase().includes(bare(typed)));
  return [typed, [...new Set([...starting, ...holding])]];
}

export function complete(place) {
  const [box, list, status] = place.children;
  const words = JSON.parse(place.dataset.words);
  let typed, shown, chosen;

  function close() {
    list.hidden = true;
    box.removeAttribute("aria-activedescendant");
  }

  function choose(at) {
    chosen = (at + shown.length) % shown.length;
    [...list.children].forEach((item, index) => (item.ariaSelected = index === chosen));
    box.setAttribute("aria-activedescendant", list.children[chosen].id);
  }

  function placeUnder(textBefore) {
    const mirror = Object.assign(document.createElement("div"), { className: "mirror", textContent: textBefore });
    const caret = mirror.appendChild(Object.assign(document.createElement("span"), { textContent: "|" }));
    mirror.style.width = `${box.clientWidth}px`;
    place.append(mirror);
    list.style.top = `${caret.offsetTop + caret.offsetHeight + 4 - box.scrollTop}px`;
    list.style.left = `min(${caret.offsetLeft}px, 100% - var(--width))`;
    mirror.remove();
  }

  function suggest() {
    const before = box.value.slice(0, box.selectionStart);
    [typed, shown] = suggestions(before.split("\n").at(-1), words);
    shown = shown.slice(0, MOST_SHOWN);
    status.textContent = shown.length ? `${shown.length} suggested` : "";
    if (!shown.length) return close();
    list.replaceChildren(...shown.map(({ text, hint }, at) => {
      const item = Object.assign(document.createElement("li"), { id: `completion-${at}`, role: "option", textContent: text });
      item.append(Object.assign(document.createElement("span"), { className: "quiet", textContent: hint }));
      item.addEventListener("mousedown", (event) => (event.preventDefault(), take(at)));
      return item;
    }));
    list.hidden = false;
    choose(0);
    placeUnder(before.slice(0, before.length - typed.length));
  }

  function take(at) {
    const { text } = shown[at];
    const end = box.selectionStart;
    const isClosed = /^[`"]/.test(typed) && box.value[end] === typed[0];
    box.setSelectionRange(end - typed.length, end + Number(isClosed));
    document.execCommand("insertText", false, text); // unlike setRangeText, this can be undone
    close();
  }

  box.addEventListener("input", suggest);
  for (const event of ["blur", "click"]) box.addEventListener(event, close);
  box.addEventListener("keydown", (event) => {
    if (list.hidden) return;
    if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) return close();
    // After a whole name, Enter starts a new line.
    if (event.key === "Enter" && shown[chosen].text === typed) return close();
    const action = { ArrowDown: () => choose(chosen + 1), ArrowUp: () => choose(chosen - 1), Tab: () => take(chosen), Enter: () => take(chosen), Escape: close }[event.key];
    if (action && !event.shiftKey) event.preventDefault(), action();
  });
}
