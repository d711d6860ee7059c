// A page with data-state is drawn again when the desk's records change. A button with data-print prints.

const watched = document.querySelector("[data-state]");
if (watched) {
  setInterval(async () => {
    if (document.hidden) return;
    const answer = await fetch("/state").catch(() => null);
    document.querySelector("#offline").hidden = answer !== null;
    if (answer && (!answer.ok || (await answer.json()) !== watched.dataset.state)) location.reload();
  }, 2000);
}
document.querySelector("[data-print]")?.addEventListener("click", () => print());
