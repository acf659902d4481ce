"""MeViS: `meta_expressions.json`, whose expressions list objects of the `mask_dict.json` beside it."""

from functools import partial
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Found, Reading, Track, Video
from trackscore_tools.datasets.sources.expressions import EXPRESSIONS, as_phrases, ids_by_text, read_entries

_FRAMES_PER_SECOND = 6
_MASKS = "mask_dict.json"


def find_videos(reading: Reading) -> list[Found]:
    path, videos = reading.path, []
    for file in read.find_files(path if path.is_dir() else path.with_name(EXPRESSIONS), EXPRESSIONS):
        if not file.with_name(_MASKS).exists():
            reading.leave_out(f"splits with no {_MASKS}, such as valid")
            continue
        with read.skipping(file.with_name(_MASKS), reading):
            masks = values.as_mapping(read.read_json(file.with_name(_MASKS)), "the file")
            with read.skipping(file, reading):
                for name, entry in read_entries(file).items():
                    with read.skipping(f"{file}, video {name}", reading):
                        texts = ids_by_text(entry, "anno_id", reading)
                        own = {
                            id_: masks[id_] for id_ in sorted(set().union(*texts.values())) if id_ in masks
                        }
                        sorted_texts = {text: sorted(ids) for text, ids in texts.items()}
                        videos.append(
                            Found(file, partial(_load, file, name, entry.get("frames"), sorted_texts, own))
                        )
    return videos


def _load(
    file: Path, name: str, frames: Any, texts: dict[str, list[str]], masks: dict[str, Any], reading: Reading
) -> Video | None:
    with read.blaming(f"{file}, video {name}"):
        stems = [values.as_text(stem, "frames") for stem in values.as_list(frames, "frames")]
        for id_, listed in masks.items():
            if len(values.as_list(listed, f"anno_id {id_}")) != len(stems):
                raise ValueError(f"anno_id {id_} has {len(listed)} masks for {len(stems)} frames")
        home = (reading.frames_dir or file.parent / "JPEGImages") / name
        reading.depend_on(home)
        first = next((mask for listed in masks.values() for mask in listed if mask), None)
        size = read.mask_size(first) if first else read.first_size(home)
        if size is None:
            reading.leave_out("videos with neither a mask nor a picture")
            return None
        tracks = {
            id_: Track(id_, read.mask_sightings(dict(enumerate(listed)), size, owner=f"anno_id {id_}"))
            for id_, listed in masks.items()
        }
    phrases = as_phrases({text: set(ids) for text, ids in texts.items()}, tracks, "anno_id", reading)
    pictures = [home / f"{stem}.jpg" for stem in stems]
    numbers = read.frame_numbers([picture.name for picture in pictures])
    return Video(name, *size, numbers, pictures, _FRAMES_PER_SECOND, list(tracks.values()), phrases)
