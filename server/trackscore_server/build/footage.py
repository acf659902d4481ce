"""Finds the file of a video that queries are about, and takes frames from it at given times."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trackscore_server.build.annotations import CorruptFile, QueriedVideo
from trackscore_server.build.extraction import extract_moments, measure
from trackscore_server.build.reading import CONTAINERS, check_shape, walk
from trackscore_server.build.resizing import safe_name

# Annotated lengths are rounded, and downloads are encoded anew.
_SLACK_SECONDS, _SLACK_SHARE = 2.0, 0.05


@dataclass(frozen=True)
class Footage:
    file: Path
    """Where it is, or else where it belongs."""
    frames_dir: Path

    def inspect(self, video: QueriedVideo) -> None:
        """Fills in what the annotations do not say. Raises `CorruptFile` if the file does not fit them."""
        if self.file.is_file():
            seconds, size = measure(self.file)
            stated = video.duration or round(seconds, 2)
            if abs(seconds - stated) > max(_SLACK_SECONDS, _SLACK_SHARE * stated):
                raise CorruptFile(
                    self.file, f"it lasts {seconds:.1f} s, and the annotations say {stated:g} s"
                )
            if video.size:
                check_shape(self.file, size, video.size, "its frames are")
            video.duration, video.size = stated, video.size or size

    def frames_at(self, seconds: Sequence[float]) -> list[Path]:
        """Extracted, if the video is there. Raises `CorruptFile`."""
        wanted = {time: self.frames_dir / f"{round(time * 1000):08d}ms.jpg" for time in seconds}
        if self.file.is_file():
            extract_moments(self.file, wanted)
        return list(wanted.values())


def find_footage(videos: Sequence[QueriedVideo], videos_dir: Path, frames_dir: Path) -> list[Footage]:
    """One for each video. `videos_dir` is searched to any depth."""
    files: dict[str, Path] = {}
    for folder, _, names in walk(videos_dir):
        for file in (folder / name for name in names):
            if file.suffix.lower() in CONTAINERS:
                files.setdefault(file.stem, file)

    def footage(name: str) -> Footage:
        # ActivityNet's names start with v_, and some downloads drop that.
        found = files.get(name) or files.get(name.removeprefix("v_"))
        return Footage(found or videos_dir / f"{safe_name(name)}.mp4", frames_dir / safe_name(name))

    return [footage(video.name) for video in videos]
