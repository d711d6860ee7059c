// <input data-search="/path" aria-controls="ID"> fills that element with /path?q=WORDS as one types.

let latest = 0;

document.addEventListener("input", async ({ target: box }) => {
  if (!box.dataset.search) return;
  const turn = ++latest;
  const response = await fetch(`${box.dataset.search}?${new URLSearchParams({ q: box.value })}`);
  const found = await response.text();
  if (response.ok && turn === latest) document.getElementById(box.getAttribute("aria-controls")).innerHTML = found;
});
