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
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.fail("these tests need Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET.split())


@pytest.fixture
def view(browser, cli, request):
    """Write a page and open it offline. It must ask for nothing more, and log no error."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    page, faults, requests = context.new_page(), [], []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda each: requests.append(each.url))
    address = Path("page.html").resolve().as_uri()

    def open_page(*words):
        result = cli("view", *words, "-o", "page.html")
        assert result.exit_code == 0, result.output
        page.goto(address)
        return page

    yield open_page
    page.screenshot(path=SCREENSHOTS / f"{request.node.name}.png")
    context.close()
    assert (faults, requests) == ([], [address])
