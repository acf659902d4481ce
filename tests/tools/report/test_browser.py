import io

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_answer, make_row
from tests.tools.datasets import sources as made

CHOICE = {"verifier": "mcqa", "options": [{"A": "no"}, {"B": "yes"}], "expected_answer": "B"}


@pytest.fixture
def show(browser, report):
    """Opens the page, and gives a function that finds its elements."""

    def show(rows, *flags, **options):
        browser.get(report(rows, *flags, **options).as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def texts(elements):
    return [element.get_attribute("textContent").strip() for element in elements]


def test_a_rollout_shows_its_ids_credit_and_predictions_in_place(show):
    row = make_row("ref", [LEFT_HALF, LEFT_HALF, None], [RIGHT_HALF, None, RIGHT_HALF])
    big = 2**63 - 1
    completion = make_answer(
        "ref", (big, 1, LEFT), (big, 2, [900, 100]), (4, 1, RIGHT), (4, 2, RIGHT), (9, 9, LEFT)
    )
    find = show([{**row, "completion": completion}])
    assert texts(find(".assigned")) == [f"as id {big}", "as id 4"]
    assert texts(find(".credit")) == [
        *("1.00", "0.00 miss", "0.00 rightly hidden"),
        *("1.00", "0.00 wrongly seen", "0.00 wrongly hidden"),
    ]
    assert (len(find(".frame.blank")), len(find("path.truth")), len(find(".pin.hit"))) == (3, 4, 2)
    frame, pin = find('[data-frame="2"]')[0].rect, find(".pin.miss")[1].rect
    place = ((pin["x"] - frame["x"]) / frame["width"], (pin["y"] - frame["y"]) / frame["height"])
    assert place == pytest.approx((0.9, 0.1), abs=0.01)
    assert "predictions: 1" in find("article")[0].text
    assert texts(find(".completion pre")) == [completion]


def test_the_overlay_sits_on_its_object_in_the_enlarged_frame(show, browser, tmp_path):
    root = made.davis(tmp_path / "davis", numbers=range(2))
    [row] = made.build("davis", root, "--task=pt")
    find = show([{**row, "completion": ""}])
    find(".zoom")[0].click()
    ActionChains(browser).send_keys(Keys.ARROW_RIGHT).perform()
    assert texts(find("#caption, #objects")) == ["object 1: 0.00", "frame 1"]
    shot = Image.open(io.BytesIO(find("#stage .frame")[0].screenshot_as_png)).convert("RGB")
    red, _, blue = np.asarray(shot.resize((made.WIDTH, made.HEIGHT), Image.Resampling.BOX), int).transpose(
        2, 0, 1
    )
    # The picture is a white ring on black, and the overlay is blue.
    ring = made.ring(1)
    for seen in (blue - red > 45, red > 100):
        assert (seen & ring).sum() / (seen | ring).sum() > 0.9


def test_filters_narrow_the_list(show):
    hit = make_answer("box", (1, 1, [0, 0, 1000, 1000]))
    rows = [
        {**BOX_ROW, "completions": [hit, "Needle", "<answer>{</answer>"]},
        {**CHOICE, "completions": ["\\boxed{A}"] * 2},
    ]
    find = show(rows)

    def shown():
        return texts(find("article:not([hidden]) .completion pre"))

    assert len(shown()) == 5 and len(find("rect.mark:not(.backing)")) == 1
    find("#sets [value=best]")[0].click()
    assert shown()[0] == hit and "Needle" not in shown()
    find("#sets [value=all]")[0].click()
    for name, choice, expected in (
        ("kind", "mcqa", ["\\boxed{A}"] * 2),
        ("outcome", "invalid_json", ["<answer>{</answer>"]),
        ("outcome", "in a tied group", ["\\boxed{A}"] * 2),
    ):
        menu = Select(find(f"#{name}")[0])
        menu.select_by_visible_text(choice)
        assert shown() == expected
        menu.select_by_index(0)
    find("#search")[0].send_keys("needle")
    assert (shown(), find("#count")[0].text) == (["Needle"], "1 of 5")


def test_markup_in_completions_and_rows_stays_text(show, browser):
    markup = '</script><!--<script><script>ran=1</script><img id="x" src=x onerror="ran=1">$style ${a}'
    named = {"source_id": markup, "prompt": markup, "metadata": {"query": markup}, "policies": [markup]}
    rows = [
        {**BOX_ROW, **named, "completion": markup + "\ud800"},
        {"verifier": "math", "expected_answer": markup, "completion": f"\\boxed{{{markup}}}"},
        {"verifier": "<b id=x>", "completion": ""},
    ]
    find = show(rows, status=1)
    assert (browser.execute_script("return window.ran"), find("#x")) == (None, [])
    assert markup + "\ufffd" in texts(find(".completion pre"))
    assert texts(find(".query")) == [markup] and markup in texts(find(".reading code"))
    assert "<b id=x>" in texts(find("#invalid li"))[0]


def test_true_and_predicted_spans_lie_on_one_time_line(show):
    find = show([{"spans": [[10, 20], [30, 40]], "duration": 40, "completion": "00:15 - 00:25"}])
    lane = find(".lane")[0].rect

    def seconds(kind):
        edges = [(bar.rect["x"], bar.rect["x"] + bar.rect["width"]) for bar in find(f".span.{kind}")]
        return [(edge - lane["x"]) / lane["width"] * 40 for pair in edges for edge in pair]

    assert seconds("true") == pytest.approx([10, 20, 30, 40], abs=0.2)
    assert seconds("predicted") == pytest.approx([15, 25], abs=0.2)
    assert "first_iou 0.33" in texts(find(".figure"))


def test_a_native_answer_is_drawn_where_it_was_scored(show):
    row = make_row("ref_box", [[0, 0, 500, 250]], answer_format="gemini", answer_size=[2, 4])
    times = [{"frame": 1, "seconds": 7.5}]
    find = show([{**row, "frame_times": times, "completion": '{"time": 7.5, "box_2d": [0, 0, 1, 1]}'}])
    (box,) = find("rect.mark:not(.backing)")
    assert [box.get_dom_attribute(side) for side in ("width", "height")] == ["500", "250"]
    assert (texts(find(".credit")), texts(find(".film small"))) == (["1.00"], ["frame 1, 7.5 s"])


def test_each_of_two_points_for_one_frame_is_a_hit_or_a_miss_and_the_extra_is_explained(show):
    find = show(
        [
            {
                **make_row("pt", [LEFT_HALF], reward_rule="gym"),
                "completion": make_answer("pt", (1, 1, RIGHT), (1, 1, LEFT)),
            }
        ]
    )
    (hit,), (miss,) = find(".pin.hit"), find(".pin.miss")
    assert hit.rect["x"] < miss.rect["x"]
    assert texts(find("article .reward")) == ["0.50"]
    assert texts(find(".note"))[0].endswith("again: 1. They scale the mean credit of 1 by 1/2.")


def test_text_cards_show_what_was_read_and_the_options_and_any_id_is_found(show):
    math = {"verifier": "math", "expected_answer": "4", "completion": "So \\boxed{\\frac{8}{3}}."}
    ids = {"name": "first", "source_id": "clip-77", "metadata": {"video_id": "street"}}
    find = show([{**math, **ids}, {**CHOICE, "completion": "\\boxed{A}"}])
    assert texts(find('[data-kind="math"] .reading code')) == ["4", "\\frac{8}{3}"]
    assert texts(find(".options li")) == ["A nochosen", "B yesgold"]
    for words in ("clip-77", "street"):
        find("#search")[0].clear()
        find("#search")[0].send_keys(words)
        assert texts(find("article:not([hidden]) .label")) == ["first"]


def test_nothing_is_rounded_to_a_whole_or_cut_short(show, browser):
    row = make_row("box", [[0, 0, 1000, 1000]] * 2 + [None] * 22)
    answer = make_answer("box", (1, 1, [0, 0, 997.5, 1000]), (1, 2, None), (1, 3, [0, 0, 9, 9]))
    near = make_answer("box", (1, 1, [0, 0, 997.5, 1000]))
    find = show([{**row, "completion": answer}, {**BOX_ROW, "completions": [near] * 2}])
    assert texts(find(".reward")).count("0.998") == 2
    assert "100.0% 1 of 1" in find('[data-figure="tied groups"]')[0].text
    assert {"0.00 wrongly hidden", "0.00 wrongly seen"} <= set(texts(find(".credit")))
    assert not browser.execute_script(
        "return [...document.querySelectorAll('.credit')].some((cell) => cell.scrollWidth > cell.clientWidth)"
    )


def test_an_enlarged_crowd_keeps_its_chosen_object_and_fits_the_window(show, browser):
    boxes = [[x, y, x + 90, y + 90] for x in range(0, 1000, 100) for y in range(0, 600, 100)]
    answer = make_answer("box", *((number, 1, box) for number, box in enumerate(boxes, 1)))
    find = show([{**make_row("box", *([box] * 2 for box in boxes)), "completion": answer}])
    find(".object")[41].click()
    browser.execute_script("scrollTo(0, 0)")
    find(".zoom")[0].click()
    find("#next")[0].click()
    find("#previous")[0].click()
    assert {node.get_dom_attribute("data-object") for node in find("#stage [data-object]:not(.dim)")} == {
        "41"
    }
    colours = browser.execute_script(
        "return [...document.querySelectorAll('#stage rect.truth')].map((box) => getComputedStyle(box).color)"
    )
    assert len(set(colours)) == len(boxes)
    assert browser.execute_script(
        "const box = document.querySelector('dialog').getBoundingClientRect();"
        "return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth"
    )
