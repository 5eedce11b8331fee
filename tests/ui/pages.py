"""What a user does on the review page."""

from topawr.data.dataset import open_dataset
from topawr.labels.marks_file import read_marks


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def listed(page):
    return [int(text) for text in page.locator("#episodes b").all_inner_texts()]


def marks_shown(page):
    return page.locator(".notes :is(li.good, li.bad, li.cut, li.restored) :is(.call, .link)")


def saved(page, root):
    """The marks on the disk, once the page has nothing more to send."""
    page.wait_for_function("() => !steps.waiting().length")
    return read_marks(open_dataset(str(root)))


def place(page, share):
    box = page.locator(".curves").bounding_box()
    return box["x"] + 30 + share * (box["width"] - 60), box["y"] + 50


def drag(page, start, end):
    page.mouse.move(*place(page, start))
    page.mouse.down()
    page.mouse.move(*place(page, end), steps=3)
    page.mouse.up()
