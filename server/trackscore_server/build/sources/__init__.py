"""One reader for each annotation format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trackscore_server.build.annotations import Loader, Reading
from trackscore_server.build.sources import davis, mot, sa_v, youtube_vis


@dataclass(frozen=True)
class Source:
    find_videos: Callable[[Reading], list[Loader]]
    looks_for: str
    never_gives: Mapping[str, str]
    """The tasks that the format has no data for, each with the reason."""
    lacks_phrases: str = ""
    """Why a dataset in this format may give no `ref` rows."""


SOURCES = {
    "sa-v": Source(
        sa_v.find_videos,
        "*_manual.json, *_auto.json or Annotations_6fps/VIDEO/OBJECT/FRAME.png",
        {"ref": "SA-V has no text that describes its objects"},
    ),
    "davis": Source(
        davis.find_videos,
        "Annotations/[480p/]VIDEO/FRAME.png",
        {},
        "they need text, from a meta_expressions.json whose expressions have an obj_id",
    ),
    "youtube-vis": Source(
        youtube_vis.find_videos,
        "a JSON file with videos and annotations",
        {},
        "they need text, from the video_np_pairs that SA-Co has",
    ),
    "mot": Source(
        mot.find_videos,
        "SEQUENCE/gt/gt.txt",
        {
            "pt": "MOTChallenge has boxes only, and a point is scored against a mask",
            "ref": "MOTChallenge has neither masks nor text that describes its objects",
        },
    ),
}
