"""Finds the file of a video that queries are about, and takes frames from it at given times."""

from collections.abc import Sequence
from pathlib import Path

from trackscore_server.build.annotations import CorruptFile, QueriedVideo
from trackscore_server.build.extraction import extract_moments, measure
from trackscore_server.build.resizing import safe_name
from trackscore_server.build.sources.reading import CONTAINERS, walk

# Annotated lengths are rounded, and downloads are encoded anew.
_SLACK_SECONDS, _SLACK_SHARE = 2.0, 0.05


class Footage:
    """`videos_dir` is searched to any depth."""

    def __init__(self, videos_dir: Path, frames_dir: Path) -> None:
        self._videos_dir, self._frames_dir = videos_dir, frames_dir
        files = (folder / name for folder, _, names in walk(videos_dir) for name in names)
        self._files: dict[str, Path] = {}
        for file in files:
            if file.suffix.lower() in CONTAINERS:
                self._files.setdefault(file.stem, file)

    def file_of(self, video: QueriedVideo) -> Path:
        """Where it is, or else where it belongs."""
        return self._found(video) or self._videos_dir / f"{safe_name(video.name)}.mp4"

    def inspect(self, video: QueriedVideo) -> None:
        """Fills in what the annotations do not say. Raises `CorruptFile` if the file does not fit them."""
        if file := self._found(video):
            seconds, size = measure(file)
            stated = video.duration or round(seconds, 2)
            if abs(seconds - stated) > max(_SLACK_SECONDS, _SLACK_SHARE * stated):
                raise CorruptFile(file, f"it lasts {seconds:.1f} s, and the annotations say {stated:g} s")
            video.duration, video.size = stated, video.size or size

    def frames_at(self, video: QueriedVideo, seconds: Sequence[float]) -> list[Path]:
        """Extracted, if the video is there. Raises `CorruptFile`."""
        folder = self._frames_dir / safe_name(video.name)
        wanted = {time: folder / f"{round(time * 1000):08d}ms.jpg" for time in seconds}
        if file := self._found(video):
            extract_moments(file, wanted)
        return list(wanted.values())

    def _found(self, video: QueriedVideo) -> Path | None:
        # ActivityNet's names start with v_, and some downloads drop that.
        return self._files.get(video.name) or self._files.get(video.name.removeprefix("v_"))
