"""On the review page, a key acts only on what the user sees."""

from pathlib import Path

from playwright.sync_api import expect

import topawr
from tests import tiny
from tests.pushing import PAUSED, STEADY, write_pushing
from tests.scripted import square_at
from tests.ui.pages import listed, marks_shown, place, press, saved
from topawr.labels.marks import Mark


def test_a_menu_has_the_keys_until_enter_and_then_the_episodes_have_them(visit):
    page = visit(root := tiny.copy(), 2)
    press(page, "/")
    page.keyboard.type("bad")
    expect(page.locator("#filter")).to_have_value("Bad")
    press(page, "Home", "Tab", "ArrowDown", "Enter", "ArrowDown", "b")
    assert (page.input_value("#order"), saved(page, root)) == ("number", {1: Mark("bad")})

    page.focus("#order")
    press(page, "Space", "End", "Enter")  # through the list that drops down
    expect(page.locator("#order")).not_to_be_focused()
    press(page, "ArrowDown", "g")
    assert (page.input_value("#order"), saved(page, root)[listed(page)[1]]) == ("length", Mark("good"))


def test_no_key_marks_an_episode_that_is_hidden_by_the_first_frames_or_a_dialog(visit):
    page = visit(root := tiny.copy(), 2)
    press(page, "f", "c", "ArrowRight", "?", "b", "Escape", "s")
    page.locator("#first-frames button").nth(3).focus()
    press(page, "Tab", *"bgcrd")
    expect(page.locator("#toast")).to_contain_text("for an open episode")
    press(page, "Enter")
    expect(page.locator(".name")).to_have_text("Episode 4")
    press(page, "c")
    assert saved(page, root) == {}


def test_keys_do_the_same_while_the_server_has_not_answered(visit):
    page, held = visit(root := tiny.copy(), 0), []
    page.route("**/marks?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/marks?*"):
        press(page, "b", "ArrowDown", "u")
    assert (page.inner_text(".name"), marks_shown(page).count()) == ("Episode 0", 0)
    press(page, "g", "ArrowDown", "b", "b", "b")
    assert marks_shown(page).all_inner_texts() == ["bad"]
    expect(page.locator("#unsaved")).to_contain_text("episode 0: good")
    held[0].continue_()
    assert saved(page, root) == {0: Mark("good"), listed(page)[listed(page).index(0) + 1]: Mark("bad")}


def test_d_dismisses_only_the_finding_that_is_highlighted(visit):
    root = write_pushing(Path("set").absolute(), [PAUSED[:58], *[STEADY] * 5])
    topawr.relabel(root, reward=lambda video: square_at(video.frames))
    page = visit(root, 0)
    highlighted = page.locator(".notes [aria-current=true] .call")
    expect(page.locator(".notes .finding .call")).to_have_text(["unfinished", "idle"])
    press(page, "Home", "d")
    expect(page.locator("#toast")).to_contain_text("No finding is highlighted")
    assert saved(page, root) == {}

    press(page, "f")
    expect(highlighted).to_have_text("idle")
    press(page, "d", "d")
    assert [wrong.kind for wrong in saved(page, root)[0].dismissed] == ["idle"]
    press(page, "f")
    expect(highlighted).to_have_text("unfinished")
    press(page, "d")
    expect(page.locator("#toast")).to_contain_text("so it counts as a success")


def test_a_drag_that_outlasts_its_episode_cuts_nothing(visit):
    page = visit(root := tiny.copy(), 0)
    page.mouse.move(*place(page, 0.2))
    page.mouse.down()
    press(page, "ArrowDown")
    page.mouse.move(*place(page, 0.7), steps=3)
    page.mouse.up()
    assert saved(page, root) == {}
