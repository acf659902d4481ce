"""Finds the file of a video that queries are about, and takes frames from it at given times."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trackscore_tools.datasets.annotations import CorruptFile, QueriedVideo, Reading
from trackscore_tools.datasets.extraction import extract_moments, measure
from trackscore_tools.datasets.reading import check_shape, video_stem, walk
from trackscore_tools.datasets.resizing import safe_name
from trackscore_tools.datasets.splits import side_by_path
from trackscore_tools.datasets.stamps import frames_folder
from trackscore_tools.files.chats import VIDEO_TYPES

# Annotated lengths are rounded, and downloads are encoded anew.
_SLACK_SECONDS, _SLACK_SHARE = 2.0, 0.05


@dataclass(frozen=True)
class Footage:
    file: Path
    """Where it is, or else where it belongs."""
    frames_dir: Path
    """Where its frames go, unless another video's are there."""
    annotations: Path
    is_users_dir: bool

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
        if not seconds:
            return []
        folder = frames_folder(self.frames_dir, self.file, self.annotations, is_users=self.is_users_dir)
        wanted = {time: folder / f"{round(time * 1000):08d}ms.jpg" for time in seconds}
        if self.file.is_file():
            extract_moments(self.file, wanted)
        return list(wanted.values())


def find_footage(videos: Sequence[QueriedVideo], reading: Reading) -> list[Footage]:
    """One for each video. The folder of videos is searched to any depth."""
    videos_dir = reading.videos_dir or (reading.path if reading.path.is_dir() else reading.path.parent)
    files: defaultdict[str, list[Path]] = defaultdict(list)
    for folder, _, names in walk(videos_dir):
        for file in (folder / name for name in names):
            if file.suffix.lower() in VIDEO_TYPES:
                files[file.stem].append(file)

    def footage(video: QueriedVideo) -> Footage:
        given = PurePosixPath((video.file_name or video.name).replace("\\", "/"))
        stem = video_stem(given.name)

        def likeness(file: Path) -> tuple[bool, ...]:
            """Splits and folders may number their videos alike."""
            return (
                file.parent.parts[len(file.parts) - len(given.parts) :] == given.parent.parts,
                side_by_path(file.parent, videos_dir) == video.is_held_out,
                file.is_relative_to(video.where.parent),
                file.name == given.name,
            )

        # ActivityNet's names start with v_, and some downloads drop that.
        found = files.get(stem) or files.get(given.name) or files.get(stem.removeprefix("v_"))
        name = safe_name(str(given))
        file = max(found, key=likeness) if found else videos_dir / (name + ".mp4" * (stem == given.name))
        usual = reading.extracted_dir / safe_name(video.name)
        return Footage(file, usual, video.where, reading.frames_dir is not None)

    return list(map(footage, videos))
