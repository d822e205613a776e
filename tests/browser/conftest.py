import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

SCREENSHOTS = Path(__file__).parents[2] / "build/screenshots"
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="session")
def tab():
    """One for all the tests, since a new one costs more than most of them."""
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.fail("these tests need Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET.split())
        page, faults, requests = browser.new_context(offline=True).new_page(), [], []
        page.set_default_timeout(10_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda each: requests.append(each.url))
        yield page, faults, requests
        browser.close()


@pytest.fixture
def view(tab, cli, request):
    """Write a page and open it offline. It must ask for nothing more, and log no error."""
    page, faults, requests = tab
    del faults[:], requests[:]
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    address, failures = Path("page.html").resolve().as_uri(), request.session.testsfailed

    def open_page(*words):
        result = cli("view", *words, "-o", "page.html")
        assert result.exit_code == 0, result.output
        page.goto(address)
        return page

    yield open_page
    if request.session.testsfailed > failures:
        page.screenshot(path=SCREENSHOTS / f"{request.node.name}.png")
    assert (faults, requests) == ([], [address])
