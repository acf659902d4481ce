from urllib.parse import urlencode

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.support.judges import MockJudge
from tests.support.rows import BOX_ROW, LEFT_HALF, make_answer, make_row
from tests.support.servers import Server, wait_until
from tests.support.shared import ROOT
from tests.tools.datasets import sources as made
from tests.tools.view.runs import box
from trackscore import Client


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
    # Each step made one entry, after the blank page that a tab starts with.
    assert page.run("return history.length") == 1 + len(visited)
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
        {"verifier": markup, "name": markup, "uuid": "\ud800", "completion": ""},
    ]
    file = made.write_lines(tmp_path / "<i id=x>$title.jsonl", lines)
    viewer = view(file, "--target", server.target).wait_for(2)
    first, second = (line["address"] for line in viewer.ask("rollouts", sort="order")["rollouts"])
    for address, selector in (
        ("", "#tasks td"),
        ("", "#now h3"),
        ("", ".u-legend .u-label"),
        ("", "#findings h3 a"),
        (f"why?{urlencode({'task': markup})}", "#these .label"),
        ("rollouts", "#list .label"),
        (f"rollout/{first}", ".query"),
        (f"rollout/{second}", "article b"),
        (f"group/{first.partition('/')[0]}", ".label"),
        (f"prompt/{viewer.ask(f'rollout/{first}')['prompt']}", ".prompt pre"),
    ):
        page.browser.get(f"{viewer.url}#/{address}")
        wait_until(lambda selector=selector: markup in page.texts(selector))
        assert (page.browser.execute_script("return window.ran"), page.texts("#x")) == (None, [])
    page.browser.get(f"{viewer.url}#/rollouts?step=<b id=x>")
    page.shows("#trouble", ["step must be a number or a range such as 10-20, not '<b id=x>'"])


def visit_every_page(page, viewer):
    """Of each task, and of its last rollout. Gives the tasks."""
    tasks = viewer.ask("series")["choices"]["tasks"]
    for task in tasks:
        address = viewer.ask("rollouts", task=task)["rollouts"][0]["address"]
        for path, last in (
            (f"why?{urlencode({'task': task})}", "#causes :is(.finding, .nothing)"),
            (f"rollout/{address}", "article.whole"),
            (f"group/{address.partition('/')[0]}", ".side-by-side article"),
            (f"prompt/{viewer.ask(f'rollout/{address}')['prompt']}", ".best"),
        ):
            page.browser.get(f"{viewer.url}#/{path}")
            page.find(last)
        assert viewer.ask("drift", task=task) == {"warning": None}
    return tasks


def test_parts_and_judged_rows_are_drawn_and_diagnosed_without_the_judge(page, view, tmp_path):
    asked = {"verifier": "judge", "question": "What swims?", "expected_answer": "duck"}
    parts = {"parts": {"what": asked, "where": make_row("ref_box", [[0, 0, 1000, 1000]])}}
    answer = make_answer("ref_box", (1, 1, [0, 0, 500, 1000])).replace(
        "<answer>", "<answer>It is a small duck. "
    )
    with MockJudge() as judge:
        with Server(*judge.flags()) as own, Client(own.target, record=tmp_path) as client:
            client.score(asked, ["It is a small duck.", "A dog."], step=1)
            client.score(make_row("seg", [LEFT_HALF]), ["?", "[]"], step=1)
            client.score(parts, [answer], step=1)
        judge.reset()
        viewer = view(tmp_path).wait_for(5)
        assert visit_every_page(page, viewer) == ["judge", "parts", "tracks/seg"]
        page.browser.get(f"{viewer.url}#/rollouts")
        for link, cards in (("#list td a", ".detail >"), (".links a", ".side-by-side")):
            page.follow(link)
            page.shows(f"{cards} article header .part", ["what 1.00", "where 0.50"])
            page.says(f"{cards} article .judge pre", "I compared them.")
        assert (page.texts("#frames button"), judge.calls) == (["1"], [])


@pytest.mark.parametrize(("name", "rollouts"), [("d24310e-recording", 10), ("recording-1", 34)])
def test_the_recordings_of_earlier_releases_open_whole(page, view, name, rollouts):
    viewer = view(ROOT / "tests/releases" / name).wait_for(rollouts)
    assert viewer.ask("rollouts")["count"] == rollouts and visit_every_page(page, viewer)


def test_a_filter_that_is_wrong_says_why_and_one_that_is_left_is_applied(page, view, server, tmp_path):
    with Client(server.target, record=tmp_path) as client:
        for step in (1, 2, 3):
            client.score(BOX_ROW, [box(step / 4)], step=step)
    url = view(tmp_path).wait_for(3).url
    for address, figures in (("", '#now [data-measure="reward"] b'), ("rollouts", "#list .reward")):
        for typed, why in (
            ("2-", "must be a number or a range"),
            ("3-1", "ends before it starts: write 1-3"),
        ):
            page.browser.get(f"{url}#/{address}")
            page.find(figures)
            page.find("[name=step]").send_keys(typed, Keys.ENTER)
            page.says("#trouble", why)
            assert page.texts(f"{figures}, .chart, #tasks") == []
    page.browser.get(f"{url}#/")
    page.find("[name=step]").send_keys("1")
    page.find("h1").click()
    page.shows('#now [data-measure="reward"] b', ["0.250"])

    page.browser.get(f"{url}#/rollouts")
    page.find("[name=step]").send_keys("1-2")
    page.find("#list th:nth-child(5) a").click()
    page.shows("#list .reward", ["0.25", "0.50"])
    assert page.find("[name=step]").get_property("value") == "1-2"
    page.find("[name=low]").send_keys("0.9", Keys.ENTER)
    page.shows("#list .empty", ["No rollout passes these filters."])


def test_lookups_find_the_exact_id_the_match_the_whole_text_and_the_worst(page, view, server, tmp_path):
    long = "Start. " + "so " * 9000 + "the Blue, door " + "on " * 9000 + "End."
    # The object has left by the last frame, and the worst answer comes at a step in the middle.
    leaving = {**make_row("box", [[0, 0, 1000, 1000], None]), "name": "clip-1"}
    labelled = {**make_row("ref_box", [[0, 0, 1000, 1000]]), "name": "clip-10", "answer_format": "qwen"}
    with Client(server.target, record=tmp_path) as client:
        for step in range(10):
            client.score(leaving, [box(0.9), box(0.1 if step == 5 else 0.5)], step=step)
        client.score(
            labelled, ['[{"time": 1.0, "bbox_2d": [0, 0, 900, 900], "label": "the duck"}]', long], step=9
        )
        client.score({**BOX_ROW, "name": "large"}, [box(n / 100) for n in range(1, 101)], step=9)
    url = view(tmp_path).wait_for(122).url

    page.browser.get(f"{url}#/rollouts?id=clip-1")
    page.shows("#list .label", ["clip-1"] * 20 + ["clip-10"] * 2)
    page.follow("#list td a")
    page.follow(".links a:nth-child(2)")
    page.shows(".worst .reward", ["0.50", "0.50", "0.10", "0.50", "0.50"])
    assert (page.texts('#frames [aria-pressed="true"]'), len(page.texts(".worst rect.truth"))) == (["1"], 5)

    page.browser.get(f"{url}#/rollouts?text=blue+door")
    page.shows("#list .glimpse mark", ["Blue, door"])
    page.follow("#list td a")
    page.shows(".completion pre", [long])
    page.follow(".links a")
    page.shows(".side-by-side .pin", ["the duck"])
    page.follow(".side-by-side header a")
    page.shows(".assigned", ["as the duck"])

    page.browser.get(f"{url}#/rollouts?id=large")
    page.follow("#list td a")
    page.follow(".links a")
    page.shows(".side-by-side .reward", [f"{n / 100:.2f}" for n in (*range(100, 68, -1), *range(32, 0, -1))])
    page.follow(".gap a")
    page.shows("#count", ["100 found"])
