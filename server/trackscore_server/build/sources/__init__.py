"""One reader for each annotation format."""

from collections.abc import Callable
from dataclasses import dataclass

from trackscore_server.build.annotations import Loader, Reading
from trackscore_server.build.sources import davis, mot, sa_v, youtube_vis
from trackscore_server.verifiers.tracks.tasks import Task


@dataclass(frozen=True)
class Source:
    find_videos: Callable[[Reading], list[Loader]]
    looks_for: str
    has_masks: bool = True
    phrases_from: str | None = None
    """Where a dataset in this format may have text that describes its objects. None: it never has any."""

    def lacks(self, task: Task) -> str | None:
        """Why no dataset in this format can give the task."""
        if task.geometry.needs_masks and not self.has_masks:
            return "it has boxes only, and a point is scored against a mask"
        return (
            None if task.has_reference or self.phrases_from else "it has no text that describes its objects"
        )


SOURCES = {
    "sa-v": Source(
        sa_v.find_videos,
        "*_manual.json, *_auto.json or Annotations_6fps/VIDEO/OBJECT/FRAME.png",
    ),
    "davis": Source(
        davis.find_videos,
        "Annotations/[480p/]VIDEO/FRAME.png",
        phrases_from="a meta_expressions.json whose expressions have an obj_id",
    ),
    "youtube-vis": Source(
        youtube_vis.find_videos,
        "a JSON file with videos and annotations",
        phrases_from="the video_np_pairs that SA-Co has",
    ),
    "mot": Source(mot.find_videos, "SEQUENCE/gt/gt.txt", has_masks=False),
}
