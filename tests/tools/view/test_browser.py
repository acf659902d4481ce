import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.support.recordings import write_groups
from tests.support.rows import BOX_ROW, make_answer, unwrapped_answer
from tests.support.servers import wait_until
from tests.tools.datasets import sources as made
from trackscore import Client


class Page:
    """The page draws after it has asked for its data, so each look waits for what it expects."""

    def __init__(self, browser):
        self.browser = browser

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def shows(self, selector, expected):
        try:
            return wait_until(lambda: self.texts(selector) == expected, 60)
        finally:
            assert self.texts(selector) == expected

    def find(self, selector):
        wait_until(lambda: self.texts(selector) and not self.texts('[aria-busy="true"]'))
        return self.browser.find_element("css selector", selector)

    def follow(self, selector):
        """By its address, since a run that grows may redraw the link under the pointer."""
        self.browser.execute_script(
            "location.href = arguments[0]", self.find(selector).get_dom_attribute("href")
        )


@pytest.fixture
def page(browser, view):
    yield Page(browser)
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map((item) => item.name)"
    )
    assert all(address.startswith("http://127.0.0.1:") for address in loaded)
    # The page must not ask a viewer that has stopped, or the next test would see the errors.
    browser.get("about:blank")
    browser.get_log("browser")


def box(reward):
    return make_answer("box", (1, 1, [0, 0, round(reward * 1000), 1000]))


def test_a_run_is_followed_from_its_first_step_with_its_findings(page, view, server, tmp_path):
    page.browser.get(view(tmp_path).url)
    page.shows("#state", ["0 rollouts, following"])
    pairs = list(map(unwrapped_answer, range(20)))
    with Client(server.target, record=tmp_path) as client:
        list(client.score_groups([(row, [text] * 2) for row, text in pairs], step=1))
        page.shows("#reward title", ["tracks/box, step 1: 0.000"])
        list(client.score_groups([(row, [text, box(1)]) for row, text in pairs], step=2))
    page.shows("#reward title", ["tracks/box, step 1: 0.000", "tracks/box, step 2: 0.020"])
    page.shows("#rewards", ["Scored with trackscore's default rewards"])
    page.shows("#failures title", ["tracks/box, step 1: 40 of 40", "tracks/box, step 2: 20 of 40"])
    page.shows("#tied title", ["tracks/box, step 1: 20 of 20", "tracks/box, step 2: 0 of 20"])
    wait_until(lambda: any("not 0.01: set parsing to lenient" in words for words in page.texts(".finding")))
    page.find("#failures a:last-of-type circle").click()
    page.shows("#count", ["20 found"])


def test_every_view_survives_a_reload_and_back(page, view, server, tmp_path):
    root = made.davis(tmp_path / "davis", numbers=range(3))
    [row] = made.build("davis", root, "--task=box")
    spans = {"name": "when", "spans": [[0, 10]]}
    with Client(server.target, record=tmp_path / "run") as client:
        for step in (1, 2, 3):
            client.score(row, [box(0.5), f"Lost at step {step}."], step=step)
            client.score(spans, [f"0 to {step}", "0 to 10"], step=step)
    page.browser.get(view(tmp_path / "run").wait_for(12).url)
    visited = []

    def arrive(selector, expected):
        page.shows(selector, expected)
        visited.append((page.browser.current_url, selector, expected))

    arrive("#tasks td:first-child", ["temporal", "tracks/box"])
    page.follow("#tabs a:last-child")
    arrive("#count", ["12 found"])
    Select(page.find("[name=task]")).select_by_visible_text("temporal")
    arrive("#list .reward", ["1.00", "0.30", "1.00", "0.20", "1.00", "0.10"])
    page.follow("#list th:nth-child(5) a")
    arrive("#list .reward", ["0.10", "0.20", "0.30", "1.00", "1.00", "1.00"])
    Select(page.find("[name=task]")).select_by_index(0)
    arrive("#count", ["12 found"])
    page.find("[name=text]").send_keys("lost at step 2", Keys.ENTER)
    arrive("#list .glimpse", ["Lost at step 2."])
    page.follow("#list td a")
    arrive(".completion pre", ["Lost at step 2."])
    wait_until(
        lambda: (
            page.browser.execute_script("return [...document.images].map((i) => i.naturalWidth)")
            == [made.WIDTH] * 3
        )
    )
    page.follow(".links a")
    arrive(".side-by-side .completion pre", [box(0.5), "Lost at step 2."])
    first, second = (
        card.rect for card in page.browser.find_elements("css selector", ".side-by-side article")
    )
    assert first["y"] == second["y"] and first["x"] < second["x"]
    page.find("#frames button:nth-of-type(2)").click()
    arrive('.side-by-side [data-frame="1"] .pin', ["1"])
    page.follow(".links a")
    arrive("#steps td:first-child", ["step 1", "step 2", "step 3"])

    assert len({url for url, *_ in visited}) == len(visited)
    for url, selector, expected in visited[::-1]:
        wait_until(lambda url=url: page.browser.current_url == url)
        page.shows(selector, expected)
        page.browser.refresh()
        page.shows(selector, expected)
        if "text=" in url:
            assert page.find("[name=text]").get_property("value") == "lost at step 2"
        if url != visited[0][0]:
            page.browser.back()


def test_a_link_needs_the_secret_and_survives_a_restart(page, view, server, tmp_path):
    with Client(server.target, record=tmp_path) as client:
        client.score(BOX_ROW, ["Private words."], step=1)
    first = view(tmp_path).wait_for(1)
    page.browser.get(f"{first.url}#/rollouts")
    page.follow("#list td a")
    page.shows(".completion pre", ["Private words."])
    link = page.browser.current_url
    page.browser.get(link.replace(first.root, ""))
    page.shows("body", ["Open the whole address that `trackscore view` printed."])

    first.process.terminate()
    first.process.wait()
    view(tmp_path, f"--port={first.port}").wait_for(1)
    page.browser.get(link)
    page.shows(".completion pre", ["Private words."])
    assert page.browser.get_cookies() == []


def test_markup_stays_text_in_every_view_and_a_wrong_filter_is_explained(page, view, server, tmp_path):
    markup = '</script><img id="x" src=x onerror="ran=1">$style ${a}'
    named = {"source_id": markup, "prompt": markup, "metadata": {"query": markup}}
    lines = [
        {**BOX_ROW, **named, "completion": markup + "\ud800"},
        {"verifier": markup, "name": "\ud800", "completion": ""},
    ]
    file = made.write_lines(tmp_path / "<i id=x>$title.jsonl", lines)
    viewer = view(file, "--target", server.target).wait_for(2)
    for address, selector in (
        ("", "#tasks td"),
        ("rollouts", "#list .label"),
        ("rollout/1/0", ".query"),
        ("rollout/2/0", "article b"),
        ("group/1", ".label"),
        (f"prompt/{viewer.ask('rollout/1/0')['prompt']}", ".prompt pre"),
    ):
        page.browser.get(f"{viewer.url}#/{address}")
        wait_until(lambda selector=selector: markup in page.texts(selector))
        assert (page.browser.execute_script("return window.ran"), page.texts("#x")) == (None, [])
    page.browser.get(f"{viewer.url}#/rollouts?step=<b id=x>")
    page.shows("#trouble", ["step must be a number or a range such as 10-20, not '<b id=x>'"])


def test_the_parts_and_the_judges_reply_are_on_a_card_and_in_its_group(page, view, tmp_path):
    score = {
        "reward": 0.75,
        "format_ok": True,
        "parts": {"what": 1, "when": 0.5},
        "judge_reply": "<b>Same.</b>",
    }
    fields = {"predictions": [{"text": "A duck."}], "scores": [score]}
    write_groups(tmp_path, "one", [({"verifier": "math", "expected_answer": "1"}, fields)])
    page.browser.get(f"{view(tmp_path).wait_for(1).url}#/rollouts")
    for link, cards in (("#list td a", ".detail >"), (".links a", ".side-by-side")):
        page.follow(link)
        page.shows(f"{cards} article header .part", ["what 1.00", "when 0.50"])
        page.shows(f"{cards} article .judge pre", ["<b>Same.</b>"])
