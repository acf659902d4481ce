"""The report and the viewer show each part with its reward, and what the judge wrote."""

import pytest

from tests.support.judges import MockJudge
from tests.support.servers import Server, wait_until
from tests.tools.datasets.sources import run
from tests.tools.view.viewers import viewing
from trackscore import Client

MARKUP = "<img src=x onerror=alert(1)>"
BOXES = {"task": "ref_box", "objects": [{"id": 1, "targets": [{"frame": 1, "bbox": [0, 0, 400, 400]}]}]}
PARTS = {
    "answer": {"verifier": "judge", "expected_answer": "rain"},
    "when": {"spans": [[12, 18]], "needs": "answer", "weight": 2},
    "where": BOXES,
}
BOX = '```json\n[{"time": 1.0, "bbox_2d": [0, 0, 400, 100], "label": "cloud"}]\n```'
STEP = [
    (
        {"question": "What falls?", "parts": PARTS},
        [f"<answer>light rain</answer><glue>12 to 15</glue>\n{BOX}"],
    ),
    ({"questions": [{"question": f"Who? {MARKUP}", "options": ["duck", "dog"], "answer": "A"}]}, ["A duck."]),
]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """By a server whose own default says how boxes are written, and whose judge stays up."""
    folder = tmp_path_factory.mktemp("parts")
    with MockJudge(lambda call: call.say(f"{MARKUP}\nyes" if "Student" in call.prompt else None)) as judge:
        server = Server(*judge.flags(), "--set=tracks.answer_format=qwen")
        with server, Client(server.target, record=folder / "run") as client:
            assert [scores[0].reward for scores in client.score_groups(STEP, step=1)] == [0.5625, 1]
        yield folder, judge


def texts(browser, selector):
    return [
        node.get_attribute("textContent").strip() for node in browser.find_elements("css selector", selector)
    ]


def check_parts_card(browser):
    assert texts(browser, "[data-part] > p:first-child") == [
        *("1.00 answer weight 1", "0.50 when weight 2, needs answer", "0.25 where weight 1")
    ]
    assert texts(browser, '[data-part="answer"] code') == ["rain", "light rain"]
    assert texts(browser, '[data-part="when"] .quiet[title]') == ["12 s to 18 s", "12 s to 15 s"]
    assert texts(browser, '[data-part="where"] .credit') == ["0.25"]
    assert texts(browser, '[data-kind="parts"] .judge pre') == [f"answer: {MARKUP}\nyes"]
    assert not browser.find_elements("css selector", ".note, img[onerror]")


def test_the_report_shows_them(browser, recorded):
    folder, judge = recorded
    assert (
        run("report", folder / "run", "-o", folder / "page.html", "--config", judge.config(folder)).status
        == 0
    )
    browser.get((folder / "page.html").as_uri())
    check_parts_card(browser)
    assert texts(browser, '[data-kind="caption"] li') == [f"Who? {MARKUP} duck"]
    assert texts(browser, '[data-kind="caption"] .judge pre')[0].startswith("1. right (duck): Answer:")
    assert browser.get_log("browser") == []


def test_the_viewer_shows_them_with_no_judge_of_its_own(browser, recorded):
    folder, judge = recorded
    judge.reset()
    with viewing(folder / "run") as viewer:
        (line,) = [one for one in viewer.wait_for(2).ask("rollouts")["rollouts"] if one["kind"] == "parts"]
        browser.get(f"{viewer.url}#/rollout/{line['address']}")
        wait_until(lambda: texts(browser, "[data-part]"))
        check_parts_card(browser)
        browser.get(f"{viewer.url}#/group/{line['address'].rpartition('/')[0]}")
        wait_until(
            lambda: not texts(browser, "[data-part] .film") and len(texts(browser, "[data-part]")) == 3
        )
        assert (browser.get_log("browser"), judge.calls) == ([], [])
