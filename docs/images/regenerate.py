"""Make console.png and console.gif: run a study on the synthetic sites in Chromium, then film its replay."""

import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from biobank_agent.study.console.app import create_app
from biobank_agent.study.console.studies import Studies
from biobank_agent.study.demo import demo_sites
from biobank_agent.study.engines import EmbeddedEngine
from biobank_agent.web.server import LocalServer

HERE = Path(__file__).parent
QUESTION = "Compare age and menopause between triple-negative and other patients"
GUIDANCE = "Also compare overall survival between TNBC and non-TNBC"
WINDOW = {"width": 1200, "height": 780}


def run_study(page):
    page.get_by_label("Your question").fill(QUESTION)
    page.get_by_label("Your name").fill("Researcher")
    page.get_by_label("I consent").check()
    page.get_by_role("button", name="Plan the study").click()
    page.wait_for_selector("[data-stage=review-1]")
    page.wait_for_load_state()
    page.screenshot(path=HERE / "console.png", full_page=True, clip={"x": 0, "y": 0, **WINDOW, "height": 950})
    page.get_by_text("Revise with guidance").click()
    page.get_by_label("What should change?").fill(GUIDANCE)
    page.get_by_role("button", name="Revise", exact=True).click()
    page.wait_for_selector("[data-stage=review-2]")
    page.get_by_role("button", name="Approve and run").click()
    page.wait_for_selector("[data-view=report]")


def film(page, origin):
    """Each picture with its time on screen, in milliseconds."""

    def picture():
        return Image.open(io.BytesIO(page.screenshot(scale="css"))).convert("RGB")

    page.get_by_role("link", name="Replay").click()
    page.wait_for_selector(".replay")
    while (bar := page.locator("[data-next]")).count():
        yield picture(), int(bar.get_attribute("data-wait")) * 2 // 3
        page.goto(origin + bar.get_attribute("data-next"))
    yield picture(), 1500
    page.locator(".report img[alt^=Survival]").first.evaluate("figure => figure.scrollIntoView({block: 'center'})")
    yield picture(), 4000


def main(scratch):
    os.environ["BIOBANK_AGENT_HOME"] = scratch
    app = create_app(Studies(Path(scratch, "runs"), EmbeddedEngine(demo_sites())))
    with LocalServer(app) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # With reduced motion, the replay waits on each step.
        page = browser.new_page(viewport=WINDOW, device_scale_factor=1.5, reduced_motion="reduce")
        page.goto(server.link)
        run_study(page)
        pictures, durations = zip(*film(page, server.origin), strict=True)
    sheet = Image.new("RGB", (WINDOW["width"], WINDOW["height"] * len(pictures)))
    for at, picture in enumerate(pictures):
        sheet.paste(picture, (0, at * WINDOW["height"]))
    palette = sheet.quantize(255, Image.Quantize.MEDIANCUT)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(HERE / "console.gif", save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
