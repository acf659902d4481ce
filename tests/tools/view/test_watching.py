"""How a run is doing now, and why, in a real browser."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.recordings import write_groups
from tests.support.rows import BOX_ROW, make_answer
from tests.support.servers import wait_until
from tests.tools.datasets.sources import run as run_command
from tests.tools.view import runs
from tests.tools.view.runs import boxes_earning, moving_row, record_step, span_row, spans_earning
from tests.tools.view.viewers import viewing
from trackscore import Client

REWARDS = '#now [data-measure="reward"]'


def cut_off(number):
    """Salvage parsing would pay for the first two frames of the first."""
    whole = runs.following(number, 0.6)
    return {**moving_row(number), "parsing": "strict"}, [whole[:-40], whole]


def invalid(number):
    return {**moving_row(number), "objects": [{"id": 1, "targets": 3}]}, ["?", "?"]


@pytest.fixture(scope="module")
def troubled(server, tmp_path_factory):
    """The task with the best mean collapses at step 27. Another is cut off at 8 and 9, and invalid at 15."""
    folder = tmp_path_factory.mktemp("run")
    with Client(server.target, record=folder, on_error="mask") as client:
        for step in range(30):
            boxes = {8: cut_off, 9: cut_off, 15: invalid}.get(step, boxes_earning(0.6))
            found = boxes_earning(0.9, "ref_box", scale=0.001 if step >= 27 else 1)
            record_step(client, step, boxes, found, spans_earning(0.4))
    with viewing(folder) as viewer:
        yield viewer.wait_for(30 * 72)


def test_a_late_collapse_is_flagged_first_and_one_click_gives_its_remedy(page, troubled):
    page.browser.get(troubled.url)
    page.shows("#now h3", ["tracks/ref_box", "temporal", "tracks/box"])
    assert page.texts(".status") == ["reward down 100%: why?", "at its best", "at its best"]
    assert page.texts(".now:first-child .now-figures a") == [
        "Mean reward0.000at best 0.900",
        "Cut-off answers0.0%at best 0.0%",
        "Format failures0.0%at best 0.0%",
        "Invalid rows0.0%at best 0.0%",
        "Tied groups100.0%at best 0.0%",
    ]
    page.shows("#findings .nothing", ["No fault was found."] * 2)
    assert page.texts(".warning") == []
    page.find(".status.worse").click()
    page.shows("#chosen", ["tracks/ref_box at steps 27\N{EN DASH}29List its 72 rollouts"])
    page.shows(".finding", ["Read in fractions these earn 0.90, not 0.00.Remedy: set answer_size to [1, 1]."])


def test_a_click_on_a_dip_gives_its_cause_what_changed_and_rollouts_of_each(page, troubled):
    page.browser.get(troubled.url)
    page.shows(".u-legend th", ["temporal", "tracks/box", "tracks/ref_box", "invalid rows"])
    page.point("#reward", 9, 0.39)
    page.shows("#reward .tip > *", ["temporal", "step 9: 0.400"])
    page.point("#reward", 9.3, 0.31, click=True)
    page.shows(".finding", ["50% of the answers were cut off.Remedy: raise the token limit."])
    assert page.texts("#chosen, #changes h2") == [
        "tracks/box at step 9List its 24 rollouts",
        "What changed against steps 5\N{EN DASH}7",
    ]
    assert page.texts("#changes .worse b") == ["0.300", "50.0%", "50.0%"]
    assert (page.texts("#these .reward"), page.texts("#before .reward")) == (["0.00"] * 4, ["0.50"] * 4)
    assert page.texts("#these .label") == page.texts("#before .label")
    page.find('#changes [data-measure="cutOff"]').click()
    page.shows("#count", ["12 found"])

    page.browser.get(troubled.url)
    page.point("#reward", 7.6, 0.3, drag_to=9.4)
    page.says("#chosen", "tracks/box at steps 8\N{EN DASH}9")


def test_a_step_whose_rows_are_all_invalid_stands_out_and_leads_to_the_error(page, troubled):
    page.browser.get(troubled.url)
    assert page.lines("#reward")["invalid rows"] == {15: 0}
    assert page.lines("#invalid")["tracks/box"] == {step: step == 15 for step in range(30)}
    page.point("#reward", 15, 0.01, click=True)
    page.says(".finding", "100% of the rollouts got no reward, most often because object 1: targets must be")
    assert page.texts("#these .reward") == ["no reward"] * 4


def test_the_legend_switches_a_task_off_in_every_chart(page, troubled):
    page.browser.get(troubled.url)
    page.find(".u-legend tr:nth-child(3) th").click()
    wait_until(lambda: page.run("return byId('tied').querySelector('.chart').plot.series[3].show") is False)
    page.point("#tied", 28, 0.09)
    page.says("#tied .tip", "step 28: 0.0% (0 of 12)")


def test_every_page_fits_a_phone(page, troubled):
    address = troubled.ask("rollouts", task="tracks/box")["rollouts"][0]["address"]
    prompt = troubled.ask(f"rollout/{address}")["prompt"]
    screen = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    for path, last in (
        ("", "#findings .finding"),
        (f"why?{urlencode({'task': 'temporal'})}", "#before article"),
        ("rollouts", "#list .glimpse"),
        (f"rollout/{address}", ".film"),
        (f"group/{address.partition('/')[0]}", ".side-by-side article"),
        (f"prompt/{prompt}", ".worst"),
    ):
        page.browser.get(f"{troubled.url}#/{path}")
        assert page.find(last).rect["width"] > 200
        assert page.run("return document.documentElement.scrollWidth") <= 360, path


def test_it_waits_for_its_folder_and_the_diagnosis_follows_a_fault_that_is_mended(
    page, view, server, tmp_path
):
    viewer = view(tmp_path / "later/run")
    page.browser.get(viewer.url)
    page.shows("#state", [f"0 rollouts, waiting for {tmp_path}/later/run to appear"])
    with Client(server.target, record=tmp_path / "later/run") as client:
        for step in range(20):
            record_step(client, step, boxes_earning(0.5, scale=0.001))
        page.shows("#state", ["480 rollouts, following"])
        page.shows("#rewards", ["Scored with trackscore's default rewards"])
        page.says("#findings", "set answer_size to [1, 1]")
        # Fewer than a fifth more.
        for step in range(20, 23):
            record_step(client, step, boxes_earning(0.5))
    page.shows("#findings .nothing, #findings .finding", ["No fault was found."])
    assert page.texts(f"{REWARDS} b") == ["0.500"]


@pytest.mark.parametrize("has_steps", [True, False])
def test_in_a_long_run_a_point_has_many_groups_and_a_few_invalid_ones_still_stand_out(
    page, view, tmp_path, has_steps
):
    def group(number):
        reward = 0.25 if number >= 940 else 0.75
        outcome = (
            {"error": "no"} if number in invalid else {"scores": [{"reward": reward, "format_ok": True}]}
        )
        when = {"time": number, "step": number if has_steps else None}
        return BOX_ROW, {**when, "predictions": [{"text": runs.box(reward)}], **outcome}

    invalid = [501] if has_steps else range(496, 512)
    write_groups(tmp_path, "one", map(group, range(1, 1001)))
    page.browser.get(view(tmp_path).wait_for(1000).url)
    page.shows(".status", ["reward down 67%: why?"])
    assert page.lines("#reward")["invalid rows"] == {invalid[0]: 0}
    page.point("#reward", 960, 0.25, click=True)
    page.says("#chosen", "steps 960\N{EN DASH}963" if has_steps else "records 960\N{EN DASH}975")
    page.says("#causes", "the answers are less accurate")
    page.follow("#chosen a")
    page.shows("#count", ["4 found" if has_steps else "16 found"])


def test_a_drift_towards_each_kind_of_blind_answer_is_warned_of(page, view, server, tmp_path):
    def choice(number, letter=None):
        row = {
            "name": f"q{number}",
            "options": [{key: key * 2} for key in "ABCD"],
            "expected_answer": "ABCD"[number % 4],
        }
        return row, [f"\\boxed{{{letter or row['expected_answer']}}}"] * 2

    def fixed(task, place):
        return lambda n: (moving_row(n, task), [make_answer(task, *((1, f, place) for f in (1, 2, 3)))] * 2)

    def half_whole(number):
        return span_row(number), [f"<answer>0 to {39.5 + number}</answer>", runs.span(number, 0.8)]

    looking = boxes_earning(0.6), boxes_earning(0.6, "ref_box"), spans_earning(0.6), choice
    blind = fixed("box", None), fixed("ref_box", [0, 0, 400, 900]), half_whole, lambda n: choice(n, "B")
    with Client(server.target, record=tmp_path) as client:
        for step in range(5):
            record_step(client, step, *(blind if step == 4 else looking))
    page.browser.get(view(tmp_path).wait_for(5 * 96).url)
    for habit in (
        "100% of the answers say that nothing is visible, or that nothing happens",
        "100% of the answers keep one fixed position in every frame",
        '50% of the answers score just like "whole video"',
        "75% of the answers are the same wrong answer to different prompts",
    ):
        page.says("#now .warning", f"The policy is drifting towards a blind answer: {habit}, up from 0%.")


def test_a_resume_while_it_watches_sets_the_abandoned_steps_apart(page, view, server, tmp_path):
    def train(steps, mean):
        with Client(server.target, record=tmp_path) as client:
            # As under TRL, whose groups are joined by their row and step.
            client._recorder.partial = True
            for step in steps:
                record_step(client, step, spans_earning(mean))

    train(range(21), 0.2)
    page.browser.get(view(tmp_path).wait_for(21 * 24).url)
    page.shows(f"{REWARDS} b", ["0.200"])
    train(range(10, 16), 0.6)
    page.shows("#state", ["648 rollouts, following"])
    for _ in range(2):
        page.says(".notice", "Its earlier steps 10 to 20 were abandoned")
        page.says("#tasks tbody", "temporal 1923840.350")
        assert page.lines("#reward") == {
            "temporal": {step: 0.2 if step < 10 else 0.6 for step in range(16)},
            "temporal, abandoned": dict.fromkeys(range(10, 21), 0.2),
        }
        assert page.texts(f"{REWARDS} b") == ["0.600"]
        # A viewer that is started now reads the newest steps first.
        page.browser.get(view(tmp_path).wait_for(648).url)
    assert "0.3500" in run_command("score", tmp_path, "--target", server.target).err
    page.follow(".notice a")
    page.shows("#count", ["264 found"])
    page.follow("#list td a")
    page.says(".notice", "This was abandoned")


def test_two_runs_have_their_curves_compares_verdict_and_one_prompts_answers(page, view, server, tmp_path):
    for name, last in (("old", 0.4), ("new", 0.7)):
        with Client(server.target, record=tmp_path / name) as client:
            for step in range(11):
                record_step(
                    client,
                    step,
                    lambda n, mean=last if step > 8 else 0.2: spans_earning(mean + n / 100 * (mean > 0.5))(n),
                )
    folders = tmp_path / "old", tmp_path / "new"
    viewer = view(*folders).wait_for(2 * 11 * 24)
    compared = json.loads(run_command("compare", *folders, "--json", "--target", server.target).out)
    (verdict,) = viewer.ask("verdicts")["verdicts"]
    assert verdict["overall"] == {name: compared[name] for name in verdict["overall"]}
    assert (verdict["steps"], verdict["tasks"]) == (compared["steps"], compared["tasks"])

    page.browser.get(viewer.url)
    assert {label: line[10] for label, line in page.lines("#reward").items()} == {
        "A: temporal": 0.4,
        "B: temporal": 0.755,
    }
    page.says(".verdict", "B is better than A: the interval leaves out 0.")
    page.follow(".verdicts td a")
    page.shows("#last .chip", ["A: old", "B: new"])
    assert page.texts(".shared .label, #last .reward") == ["span 11", "0.50", "0.30", "0.91", "0.71"]
    page.follow("#last .pair:last-child .best a")
    page.shows("article .reward, .links .chip", ["B: new", "0.91"])
