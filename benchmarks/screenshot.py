"""Remakes the README's picture from the newest weekly report. It needs Playwright and Chromium.

python benchmarks/screenshot.py [PAGE [PICTURE]]
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
WIDTH, LEAST_HEIGHT = 1160, 820
# The picture ends below a whole card, never through one.
BOTTOMS = "cards => cards.map(card => card.getBoundingClientRect().bottom)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    newest = max((ROOT / "reports" / "weekly").glob("*.html"), default=None)
    parser.add_argument("page", nargs="?", type=Path, default=newest)
    parser.add_argument("picture", nargs="?", type=Path, default=ROOT / "docs" / "weekly-report.png")
    arguments = parser.parse_args()
    if arguments.page is None or not arguments.page.is_file():
        parser.error("there is no such page. Write one with `evalkit report`.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": LEAST_HEIGHT}, device_scale_factor=1.5)
        page.goto(arguments.page.resolve().as_uri())
        bottoms = page.eval_on_selector_all(".card", BOTTOMS)
        height = next((bottom for bottom in bottoms if bottom >= LEAST_HEIGHT), LEAST_HEIGHT) + 9
        page.screenshot(
            path=arguments.picture, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )
        browser.close()
    print(f"Wrote {arguments.picture}")


if __name__ == "__main__":
    main()
