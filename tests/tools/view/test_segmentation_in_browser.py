"""A recorded run of `seg` and `mask` rows, whose answers were structured, in the viewer."""

from tests.support.rows import LEFT_HALF, make_row
from trackscore import Client
from trackscore.v1.tracks_pb2 import Box, Mask, Point, Track, TrackFrame


def test_a_prompts_points_and_a_predicted_mask_are_drawn(page, view, server, tmp_path):
    on_it = [Point(x=250, y=500)]
    prompt = TrackFrame(frame=1, box=Box(x2=500, y2=1000), positive_points=on_it, negative_points=on_it)
    mask = TrackFrame(frame=1, mask=Mask(height=10, width=10, runs=[0, 20, 80]))
    with Client(server.target, record=tmp_path / "run") as client:
        for task, frame in (("seg", prompt), ("mask", mask)):
            client.score(make_row(task, [LEFT_HALF]), [[Track(id=1, frames=[frame])]], step=1)
    page.browser.get(view(tmp_path / "run").wait_for(2).url)
    page.follow("#tabs a:last-child")
    page.shows("#count", ["2 found"])
    lines = page.browser.find_elements("css selector", "#list tbody tr")
    links = {
        "seg" in line.text: line.find_element("css selector", "td a").get_attribute("href") for line in lines
    }

    page.browser.get(links[True])
    page.shows("[data-kind='tracks/seg'] .pin.hit b, [data-kind='tracks/seg'] .pin.miss b", ["+", "\u2212"])
    page.shows("[data-kind='tracks/seg'] .credit b", ["0.50"])
    page.browser.get(links[False])
    page.shows("[data-kind='tracks/mask'] .credit b", ["0.40"])
    assert page.find("path.mark:not(.backing)").get_attribute("d") == "M0 0h200v1000h-200v-1000z"
