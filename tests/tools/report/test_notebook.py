"""What `trackscore.score` gives a notebook, in a real browser."""

import pytest
from PIL import Image

import trackscore
from tests.support.servers import wait_until
from trackscore import Box, Track, TrackFrame

HOSTILE = '"></iframe></script><script>top.document.title = "taken"</script><img src=x onerror=alert(1)>'


@pytest.fixture
def show(browser, tmp_path):
    """Puts the outputs in one page, as a notebook does, and gives their frames."""

    def show(*outputs):
        cells = "".join(f"<div>{scores._repr_html_()}</div>" for scores in outputs)
        page = tmp_path / "notebook.html"
        page.write_text(
            f"<!doctype html><meta charset=utf-8><title>mine</title><article>mine</article>{cells}", "utf-8"
        )
        browser.get(page.as_uri())
        return browser.find_elements("css selector", "iframe")

    yield show
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return [node.get_attribute("textContent") for node in browser.find_elements("css selector", selector)]


def test_each_answer_is_drawn_in_order_on_the_rows_pictures(browser, show, tmp_path):
    pictures = {frame: tmp_path / f"{frame}.png" for frame in range(2)}
    for path in pictures.values():
        Image.new("RGB", (200, 100), "green").save(path)
    row = trackscore.make_row({1: dict.fromkeys(pictures, (20, 10, 100, 50))}, pictures=pictures)
    tracks = [Track(id=1, frames=[TrackFrame(frame=1, box=Box(x1=100, y1=100, x2=500, y2=500))])]
    half = [{"role": "assistant", "content": '[{"time": 1, "id": 1, "bbox_2d": [100, 100, 500, 300]}]'}]
    (frame,) = show(trackscore.score(row, [half, "no idea", tracks], answer_format="qwen"))
    wait_until(lambda: frame.value_of_css_property("height") != "600px")
    browser.switch_to.frame(frame)
    assert texts(browser, ".reward") == ["0.50", "0.00", "1.00"]
    assert [text.split()[0] for text in texts(browser, ".credit")] == ["0.50", "0.00", "1.00"]
    assert browser.execute_script("return [...document.images].map((i) => i.naturalWidth)") == [200] * 6
    assert not texts(browser, ".note")


def test_the_drawing_and_the_notebook_cannot_touch_each_other(browser, show):
    choice = {"verifier": "mcqa", "options": [HOSTILE, "rain"], "expected_answer": "B"}
    first, second = show(
        trackscore.score(choice, [HOSTILE]), trackscore.score({"spans": [[1, 3]]}, ["1 to 2"] * 99)
    )
    assert browser.title == "mine"
    assert browser.find_element("css selector", "article").value_of_css_property("border-top-width") == "0px"
    browser.switch_to.frame(first)
    assert texts(browser, ".completion pre") == [HOSTILE]
    assert (
        browser.execute_script("try { top.document } catch (error) { return error.name }") == "SecurityError"
    )
    browser.switch_to.default_content()
    browser.switch_to.frame(second)
    assert texts(browser, ".reward") == ["0.50"] * 24 and "24 of the 99 answers" in texts(browser, "p")[0]


def test_a_row_of_parts_shows_each_part(browser, show):
    choice = {"verifier": "mcqa", "options": ["fog", "rain"], "expected_answer": "B"}
    row = {"parts": {"answer": choice, "evidence": {"spans": [[12, 18]], "needs": "answer"}}}
    browser.switch_to.frame(*show(trackscore.score(row, ["<answer>B</answer><glue>[(12, 15)]</glue>"])))
    assert texts(browser, "[data-part] .reward") == ["1.00", "0.50"]


def test_a_list_that_no_longer_matches_its_completions_is_only_printed():
    scores = trackscore.score({"spans": [[1, 3]]}, ["1 to 3", "no idea"])
    scores.reverse()
    assert scores._repr_html_() is None
