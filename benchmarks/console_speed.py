"""The console as a browser sees it: on the demo's sites, and with 50 sites and 1,000 past studies."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from biobank_agent.core.documents import now
from biobank_agent.core.files import write_json
from biobank_agent.study import demo
from biobank_agent.study.coordinator.events import Participants
from biobank_agent.study.coordinator.run_folder import RunFolder, State, Status

WATCH = """() => { window.seen = []; new MutationObserver(() => seen.push(Date.now()))
    .observe(document.querySelector('[data-live=graph]'), {childList: true}) }"""


@contextmanager
def console(browser, *options):
    command = [sys.executable, "-m", "biobank_agent", "serve-ui", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            page = browser.new_page()
            page.set_default_timeout(300_000)
            page.goto(server.stdout.readline().strip())
            yield page
            page.close()
        finally:
            server.terminate()


def seconds_until(page, button, view):
    """By the page's own clock, from the press to the moment that the next page has been read in."""
    pressed = page.get_by_role("button", name=button).evaluate("it => (it.click(), Date.now())")
    page.wait_for_selector(f"[data-view={view}]")
    page.wait_for_load_state()
    shown = page.evaluate("performance.timeOrigin + performance.getEntriesByType('navigation')[0].domInteractive")
    return (shown - pressed) / 1000


def page_milliseconds(page, url):
    def once():
        page.goto(url)
        return page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")

    return median(once() for _ in range(3))


def studies(browser, label, sites, runs, repeats):
    with console(browser, "--sites-root", sites, "--output-root", runs) as page:
        origin, pages = page.url.rstrip("/"), {}
        page.wait_for_selector("[data-example]")
        time.sleep(2)  # a person types
        for _ in range(repeats):
            page.goto(f"{origin}/new")
            page.get_by_label("Your question").fill(demo.QUESTION)
            page.get_by_label("Your name").fill("Benchmark")
            page.get_by_label("I consent").check()
            planning, study = seconds_until(page, "Plan the study", "review"), page.url
            pages |= {"edit": page_milliseconds(page, f"{study}/edit"), "review": page_milliseconds(page, study)}
            running = seconds_until(page, "Approve and run", "report")
            print(f"{label}: question to review {planning:.2f} s, approval to report {running:.2f} s")
        for name, url in ("report", study), ("question", f"{origin}/new"), ("studies", f"{origin}/studies"):
            pages[name] = page_milliseconds(page, url)
        print(f"{label}: " + ", ".join(f"{name} page {took:.0f} ms" for name, took in pages.items()))


def event_delays(browser, folder, count):
    run, sites = RunFolder.create(folder), [f"site_{at}" for at in range(count)]
    write_json(run.server / "participants.json", Participants(clients=sites))
    run.update(state=State.DISCOVERING, question="A question")
    for site in sites * 7:
        run.add_event("connected", site)
    with console(browser, folder) as page:
        time.sleep(2)
        page.evaluate(WATCH)
        delays = []
        for number in range(30):
            sent = time.time() * 1000
            run.add_event("catalog_finished" if number % 2 else "catalog_started", sites[0])
            time.sleep(0.3)
            delays.append(page.evaluate("seen.at(-1)") - sent)
    print(f"{count} sites: an event is on the page after {median(delays):.0f} ms, at worst {max(delays):.0f} ms")


def main(scratch):
    os.environ["BIOBANK_AGENT_HOME"] = str(scratch / "home")
    for number in range(1000):
        status = Status(state=State.REJECTED, since=now(), question=f"{demo.QUESTION} {number}")
        write_json(scratch / f"past/{number}/server/state.json", status)
    for number in range(50):
        shutil.copytree(demo.demo_sites() / f"site_{'abc'[number % 3]}", scratch / f"fifty/site_{number}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        studies(browser, "demo", demo.demo_sites(), scratch / "runs", 3)
        for count in (3, 50):
            event_delays(browser, scratch / f"followed-{count}", count)
        studies(browser, "50 sites, 1,000 studies", scratch / "fifty", scratch / "past", 1)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
