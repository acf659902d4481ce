"""The page keeps its user's place, in a real browser."""

import pytest

from tests.support.servers import wait_until
from tests.tools.view.runs import ROWS, boxes_earning, following, moving_row, record_step
from trackscore import Client


@pytest.fixture
def client(server, tmp_path):
    with Client(server.target, record=tmp_path) as client:
        client._recorder.partial = True
        yield client


def is_scrolled_to(page, top):
    page.find("#view")
    return page.run("return scrollY") == top


def test_the_list_stays_while_the_run_grows_and_on_the_way_back(page, view, client, tmp_path):
    def lines():
        page.find("#list tbody tr")
        return page.run(
            "return [...document.querySelectorAll('#list tbody tr')].map((tr) => tr.dataset.address)"
        )

    def grow(step):
        record_step(client, step, boxes_earning(0.5))
        page.shows("#count", [f"{(step + 1) * ROWS * 2} found"])

    page.browser.get(f"{view(tmp_path).url}#/rollouts")
    for step in range(5):
        record_step(client, step, boxes_earning(0.5))
    page.shows("#count", ["120 found"])
    first = lines()
    page.run("scrollTo(0, 500)")
    grow(5)
    assert lines() == first and is_scrolled_to(page, 500)

    page.find("#list tbody tr:nth-child(25) a").click()
    page.find(".film")
    record_step(client, 6, boxes_earning(0.5))
    page.says("#state", "168 rollouts")
    page.browser.back()
    page.shows("#count", ["168 found"])
    assert lines() == first and is_scrolled_to(page, 500)
    assert page.find(".opened").get_dom_attribute("data-address") == first[24]

    page.follow(".next")
    second = lines()
    assert len({*first, *second}) == 100 and is_scrolled_to(page, 500)
    page.browser.refresh()
    assert lines() == second and is_scrolled_to(page, 500)
    page.follow(".previous")
    assert lines() == first and is_scrolled_to(page, 500)
    page.find(".links:last-child .first").click()
    page.shows("#list tbody tr:first-child td:nth-child(2)", ["6"])


def test_a_group_keeps_its_frame_folds_selection_and_scroll(page, view, client, tmp_path):
    for step in (1, 2):
        client.score(moving_row(0), [following(0, n / 40) for n in range(1, 31)], step=step)
    viewer = view(tmp_path).wait_for(60)
    address = viewer.ask("rollouts")["rollouts"][0]["address"]
    page.browser.get(f"{viewer.url}#/group/{address.partition('/')[0]}")
    page.find(".side-by-side article:nth-child(12) summary").click()
    page.run("scrollTo(0, 400)")
    page.find("#frames button").click()
    page.shows('#frames [aria-pressed="true"]', ["1"])
    assert page.texts("details[open] pre") == [following(0, 19 / 40)] and is_scrolled_to(page, 400)

    page.run("getSelection().selectAllChildren(document.querySelector('details[open] pre'))")
    client.score(moving_row(0), [following(0, 0.01)], step=2)
    page.says("#summary", "31 rollouts")
    assert page.run("return getSelection().toString()") == following(0, 19 / 40) and is_scrolled_to(page, 400)

    page.follow(".earlier")
    page.says("#summary", "step 1")
    assert page.texts('#frames [aria-pressed="true"]') == ["1"] and is_scrolled_to(page, 400)
    page.browser.back()
    page.shows("details[open] pre", [following(0, 19 / 40)])

    page.follow(".side-by-side header a")
    page.find(".object").click()
    client.score(moving_row(0), [following(0, 0.01)], step=2)
    wait_until(lambda: len(page.texts(".group circle")) == 33)
    assert page.find(".object").get_dom_attribute("aria-pressed") == "true"
