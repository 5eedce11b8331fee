"""A mark on the review page is saved, or shown as not saved."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

from playwright.sync_api import expect

from tests import tiny
from tests.ui.pages import listed, marks_shown, press, saved
from topawr.labels.marks import Mark


@contextmanager
def command(root, port=0):
    """`topawr review` in a process of its own. Gives that, and its address."""
    words = [sys.executable, "-m", "topawr", "review", "--repo-id", root, "--no-browser", "--json", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, json.loads("".join(takewhile("}\n".__ne__, server.stdout)) + "}")["url"]
        finally:
            server.send_signal(signal.SIGCONT)
            server.terminate()
    assert server.returncode == 0


def test_marks_made_while_it_is_stopped_are_named_and_saved_when_it_is_back(serve, visit):
    server = serve(root := tiny.copy())
    page = visit(server.url, 0)
    server.stop()
    press(page, "b")
    page.locator("#episodes li").nth(listed(page).index(3)).click()
    press(page, "Home", "ArrowRight", "c", "ArrowRight", "c", "g", "u")
    expect(page.locator("#unsaved")).to_contain_text("episode 0: bad; episode 3: 0.5\u20131.0 s cut")
    expect(page.locator("#episodes li:has(.not-saved) b")).to_have_count(2)
    expect(page.locator(".absent")).to_be_visible()
    press(page, "e")
    expect(page.locator("#export pre")).to_contain_text("not saved")
    press(page, "Escape")

    assert serve(root, server.port).url == server.url
    assert saved(page, root) == {0: Mark("bad"), 3: Mark(cuts=((5, 10),))}
    for gone in ("#lost", "#unsaved", ".absent"):
        expect(page.locator(gone)).to_be_hidden()
    expect(page.locator("#joints .measured")).to_have_count(6)
    page.wait_for_function("() => document.querySelector('video').currentTime == 1")
    press(page, "ArrowLeft")
    expect(page.locator(".now-weight")).to_have_text("0.00")


def test_marks_outlast_their_tab_while_the_server_is_stalled(visit):
    with command(root := tiny.copy()) as (server, url):
        page = visit(url, 1)
        server.send_signal(signal.SIGSTOP)
        press(page, "b", "g", "Home", "c", "ArrowRight", "c")
        expect(page.locator("#unsaved")).to_contain_text("episode 1: 0.0\u20130.5 s cut")
        page.close()
        server.send_signal(signal.SIGCONT)
        page = visit(url, 1)
        assert saved(page, root) == {1: Mark("good", cuts=((0, 5),))}


def test_a_mark_that_cannot_be_written_stays_listed_until_it_is_tried_again(visit):
    page = visit(root := tiny.copy(), 1)
    (blocked := root / "scores/.marks.lock").mkdir()
    press(page, "b")
    expect(page.locator("#unsaved")).to_contain_text("Not saved: episode 1: bad. Cannot write")
    page.reload()
    expect(page.locator("#unsaved")).to_contain_text("episode 1: bad")
    expect(marks_shown(page)).to_have_count(0)
    blocked.rmdir()
    page.get_by_role("button", name="Try again").click()
    assert saved(page, root) == {1: Mark("bad")}
    expect(page.locator("#unsaved")).to_be_hidden()


def test_a_waiting_mark_never_goes_to_another_dataset(serve, visit):
    server = serve(tiny.copy())
    page = visit(server.url, 1)
    server.stop()
    press(page, "b")
    serve(other := tiny.copy("other"), server.port)
    expect(page.locator("#title")).to_contain_text("other")
    expect(page.locator("#unsaved")).to_contain_text("Not saved: episode 1")
    assert saved(page, other) == {}
