"""One reader for each annotation format."""

from collections.abc import Callable
from dataclasses import dataclass

from trackscore_server.verifiers.tracks.options import Task
from trackscore_tools.datasets.annotations import Found, QueriedVideo, Reading
from trackscore_tools.datasets.sources import (
    activitynet,
    charades,
    davis,
    hc_stvg,
    mevis,
    mot,
    qvhighlights,
    sa_v,
    single_object,
    vue_stg,
    youtube_vis,
)


@dataclass(frozen=True)
class Source:
    """Objects that are annotated frame by frame, from which clips are sampled."""

    find_videos: Callable[[Reading], list[Found]]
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


@dataclass(frozen=True)
class QuerySource:
    """Texts about whole videos, each of which becomes one row."""

    find_queries: Callable[[Reading], list[QueriedVideo]]
    looks_for: str
    has_tubes: bool = False
    """If not, it has spans."""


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
    "mevis": Source(
        mevis.find_videos,
        "meta_expressions.json beside mask_dict.json",
        phrases_from="expressions with an anno_id",
    ),
    "got10k": Source(single_object.GOT_10K.find_videos, "SEQUENCE/groundtruth.txt", has_masks=False),
    "lasot": Source(
        single_object.LASOT.find_videos, "SEQUENCE/groundtruth.txt", has_masks=False, phrases_from="nlp.txt"
    ),
}
QUERY_SOURCES = {
    "charades": QuerySource(charades.find_queries, "text files of VIDEO START END##sentence"),
    "activitynet": QuerySource(
        activitynet.find_queries, "a JSON object of videos with timestamps and sentences"
    ),
    "qvhighlights": QuerySource(qvhighlights.find_queries, "JSON Lines with relevant_windows"),
    "vue-stg": QuerySource(vue_stg.find_queries, "tubes.csv beside query.csv", has_tubes=True),
    "hc-stvg": QuerySource(
        hc_stvg.find_queries, "a JSON object of clips with bbox and st_frame", has_tubes=True
    ),
}
