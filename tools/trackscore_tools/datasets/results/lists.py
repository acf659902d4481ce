"""Results as a JSON list of tracks, as YouTube-VIS and SA-Co have them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Size
from trackscore_tools.datasets.context import errors_in
from trackscore_tools.datasets.results.base import Results, Run, Wanted
from trackscore_tools.datasets.sources.youtube_vis import read_track, with_ids

# Detectors also list the tracks that they think unlikely.
_LEAST_SCORE = 0.5


class JsonResults(Results):
    """A list of tracks, or a file of truth with such a list as its `annotations`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_video: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
        with errors_in(path):
            contents = read.read_json(path)
            listed = contents.get("annotations") if isinstance(contents, dict) else contents
            for video_id, track in with_ids(listed, "the tracks", "video_id"):
                self._by_video[video_id].append(track)
            for tracks in self._by_video.values():
                tracks.sort(key=_score, reverse=True)

    def runs(self, wanted: Wanted) -> list[Run]:
        metadata, size = wanted.metadata, wanted.size
        if metadata.get("source_video_id") is None:
            raise InvalidRowError(
                "metadata.source_video_id is missing: JSON results are for rows from youtube-vis"
            )
        places, category, tracks = wanted.integers("frame_indices"), metadata.get("category_id"), []
        # A tracker that found nothing in a video writes nothing for it.
        for number, item in enumerate(self._by_video.get(str(metadata["source_video_id"]), ())):
            with errors_in(f"{self._path}, video {metadata['source_video_id']}"):
                if category is not None and (
                    read.as_name(item.get("category_id"), "category_id") != category
                    or _score(item) < _LEAST_SCORE
                ):
                    continue
                clip = {
                    key: _at(item[key], places, key) for key in ("segmentations", "bboxes") if item.get(key)
                }
                # A tracker may have worked at another scale, and its masks then say which.
                first = next((mask for mask in clip.get("segmentations", ()) if isinstance(mask, dict)), None)
                own = read.mask_size(first) if first else size
                read.check_shape(own, size, "a mask is")
                tracks.append(_scaled(read_track({**item, **clip}, number, own, len(places)), own, size))
        return [tracks]


def _score(track: Mapping[str, Any]) -> float:
    return 1.0 if track.get("score") is None else values.as_number(track["score"], "score")


def _at(listed: Any, places: Sequence[int], name: str) -> list[Any]:
    items = values.as_list(listed, name)
    if max(places, default=0) >= len(items):
        raise ValueError(f"{name} has {len(items)} items, and the rows reach frame {max(places)}")
    return [items[place] for place in places]


def _scaled(track: ObjectTrack, own: Size, size: Size) -> ObjectTrack:
    """With its boxes in the video's pixels. A mask may keep its own, since points go by the grid."""
    across, down = size[1] / own[1], size[0] / own[0]
    for place, seen in track.detections.items():
        left, top, right, bottom = seen.box
        track.detections[place] = replace(
            seen, box=(left * across, top * down, right * across, bottom * down)
        )
    return track
