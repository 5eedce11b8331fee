from pathlib import Path

import pytest
from playwright.sync_api import expect

import topawr

expect.set_options(timeout=60_000)


@pytest.fixture
def serve():
    servers = []

    def call(root, port=0):
        servers.append(topawr.review(root, port=port, browser=False, wait=False))
        return servers[-1]

    yield call
    for server in servers:
        server.stop()


@pytest.fixture
def visit(browser, serve):
    """Opens an address, or serves a dataset and opens that. The page may ask nothing of any other server."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def call(url, episode=""):
        url = serve(url).url if isinstance(url, Path) else url
        page, allowed = context.new_page(), (url.partition("?")[0], "data:")
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.goto(f"{url}#{episode}")
        expect(page.locator(".name")).to_contain_text(f"Episode {episode}")
        return page

    yield call
    context.close()
    assert not faults
