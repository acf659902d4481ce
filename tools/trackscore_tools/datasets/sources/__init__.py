"""One reader for each annotation format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trackscore_server.verifiers.tracks.options import Task
from trackscore_tools.datasets.annotations import QueriedVideo, Still
from trackscore_tools.datasets.context import FoundVideo, ReadContext
from trackscore_tools.datasets.sampler import Sampling
from trackscore_tools.datasets.sources import (
    coco,
    cvat,
    davis,
    expressions,
    mot,
    nextgqa,
    queries,
    sa_v,
    single_object,
    youtube_vis,
)


@dataclass(frozen=True)
class TrackSource:
    """Objects that are annotated frame by frame, from which clips are sampled."""

    find_videos: Callable[[ReadContext], list[FoundVideo]]
    looks_for: str
    whole: Mapping[str, str]
    """The tasks that its whole sequences can have, the usual one first, each with its `benchmark_rules`."""
    has_masks: bool = True
    phrases_from: str | None = None
    """Where a dataset in this format may have text that describes its objects. None: it never has any."""
    names_movies: bool = False
    """Whether its annotations name video files, which may be anywhere."""

    def lacks(self, task: Task) -> str | None:
        """Why no dataset in this format can give the task."""
        if task.geometry.needs_masks and not self.has_masks:
            return "it has boxes only, and these rows are scored against a mask"
        if task.free_ids and not self.phrases_from:
            return "it has no text that describes its objects"
        return None


@dataclass(frozen=True)
class QuerySource:
    """Texts about whole videos, each of which becomes one row."""

    find_queries: Callable[[ReadContext], list[QueriedVideo]]
    looks_for: str
    has_tubes: bool = False
    """If not, it has spans."""


@dataclass(frozen=True)
class StillSource:
    """Single pictures, with texts that each become a row."""

    find_stills: Callable[[ReadContext, Sampling], list[Still]]
    looks_for: str
    whole: Mapping[str, str]
    """As for a `TrackSource`."""


SOURCES = {
    "sa-v": TrackSource(
        sa_v.find_videos,
        "*_manual.json, *_auto.json or Annotations_6fps/VIDEO/OBJECT/FRAME.png",
        {"mask": "vos", "ref_box": "mot"},
    ),
    "davis": TrackSource(
        davis.find_videos,
        "Annotations/[480p/]VIDEO/FRAME.png",
        {"mask": "davis", "seg": "mevis"},
        phrases_from="a meta_expressions.json whose expressions have an obj_id",
    ),
    "youtube-vis": TrackSource(
        youtube_vis.find_videos,
        "a JSON file with videos and annotations",
        {"mask": "vos", "ref_box": "mot", "seg": "mevis"},
        phrases_from="the video_np_pairs that SA-Co has",
    ),
    "mot": TrackSource(mot.find_videos, "SEQUENCE/gt/gt.txt", {"ref_box": "mot"}, has_masks=False),
    "mevis": TrackSource(
        expressions.find_mevis_videos,
        "meta_expressions.json beside mask_dict.json",
        {"mask": "mevis", "seg": "mevis"},
        phrases_from="expressions with an anno_id",
    ),
    "got10k": TrackSource(
        single_object.GOT_10K.find_videos, "SEQUENCE/groundtruth.txt", {"box": "got10k"}, has_masks=False
    ),
    "lasot": TrackSource(
        single_object.LASOT.find_videos,
        "SEQUENCE/groundtruth.txt, or its kit's annos/SEQUENCE.txt",
        {"box": "lasot"},
        has_masks=False,
        phrases_from="nlp.txt",
    ),
    "cvat": TrackSource(
        cvat.find_videos,
        'exports as "CVAT for video 1.1", zipped or not',
        {"ref_box": "mot", "mask": "vos"},
        phrases_from="the tracks' labels",
        names_movies=True,
    ),
}
STILL_SOURCES = {
    "coco": StillSource(coco.read_coco, "a JSON file with images, categories and annotations", {}),
    "refcoco": StillSource(coco.read_refcoco, "refs(NAME).p beside instances.json", {"ref_box": "refcoco"}),
}
QUERY_SOURCES = {
    "charades": QuerySource(queries.read_charades, "text files of VIDEO START END##sentence"),
    "activitynet": QuerySource(
        queries.read_activitynet, "a JSON object of videos with timestamps and sentences"
    ),
    "qvhighlights": QuerySource(queries.read_qvhighlights, "JSON Lines with relevant_windows"),
    "nextgqa": QuerySource(nextgqa.read_nextgqa, "SPLIT.csv beside gsub_SPLIT.json"),
    "vue-stg": QuerySource(queries.read_vue_stg, "tubes.csv beside query.csv", has_tubes=True),
    "hc-stvg": QuerySource(
        queries.read_hc_stvg, "a JSON object of clips with bbox and st_frame", has_tubes=True
    ),
}
