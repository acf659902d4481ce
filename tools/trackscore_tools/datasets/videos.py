"""Video files: finds them, measures them, and extracts the frames that rows show."""

import os
import struct
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import av
from PIL import Image

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Size
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in, file_version, short_digest
from trackscore_tools.datasets.pictures import safe_name, save_jpeg
from trackscore_tools.datasets.splits import side_by_path
from trackscore_tools.files.chats import VIDEO_TYPES

# Annotated lengths are rounded, and downloads are encoded anew.
_SLACK_SECONDS, _SLACK_SHARE = 2.0, 0.05
# Naming the container keeps FFmpeg from following a playlist that poses as a video. The others are mp4.
_CONTAINERS = {".mkv": "matroska", ".webm": "matroska", ".avi": "avi"}
# Decoding on is quicker than seeking, which starts again from a key frame, up to about this far.
_NEAR_SECONDS = 3.0
_BEYOND_ANY_END_SECONDS = 1_000_000


class _TimedFrame(NamedTuple):
    tick: int
    """When it is shown, in its stream's time base."""
    frame: Any


def locate_movies(videos: Sequence[QueriedVideo], context: ReadContext) -> None:
    """Sets each video's `movie`. The folder of videos is searched to any depth."""
    videos_dir = context.videos_dir or context.folder
    files: defaultdict[str, list[Path]] = defaultdict(list)
    for file in read.find_files(videos_dir, *VIDEO_TYPES):
        files[file.stem].append(file)

    def locate(video: QueriedVideo) -> Path:
        given = PurePosixPath((video.file_name or video.name).replace("\\", "/"))
        stem = read.video_stem(given.name)

        def likeness(file: Path) -> tuple[bool, ...]:
            """Splits and folders may number their videos alike, so several files can have the name."""
            return (
                file.parent.parts[len(file.parts) - len(given.parts) :] == given.parent.parts,
                side_by_path(file.parent, videos_dir) == video.is_held_out,
                file.is_relative_to(video.where.parent),
                file.name == given.name,
            )

        # ActivityNet's names start with v_, and some downloads drop that.
        if found := files.get(stem) or files.get(given.name) or files.get(stem.removeprefix("v_")):
            return max(found, key=likeness)
        return videos_dir / (safe_name(str(given)) + (".mp4" if stem == given.name else ""))

    for video in videos:
        video.movie = locate(video)


def with_measurements(video: QueriedVideo) -> QueriedVideo:
    """With the length and size of its file, where the annotations lack them. Raises `CorruptFile`."""
    if not video.movie.is_file():
        return video
    seconds, size = _measure(video.movie)
    stated = video.duration or round(seconds, 2)
    with errors_in(video.movie):
        if abs(seconds - stated) > max(_SLACK_SECONDS, _SLACK_SHARE * stated):
            raise ValueError(f"it lasts {seconds:.1f} s, and the annotations say {stated:g} s")
        read.check_shape(size, video.size or size, "its frames are")
    return replace(video, duration=stated, size=video.size or size)


def size_and_rate(movie: Path) -> tuple[Size, float | None]:
    """Its upright size, and its frames in a second if it says. Raises `CorruptFile`."""
    with _opened(movie) as (container, stream):
        first = _first(_timed_frames(container, stream)).frame
        return _upright(first).size[::-1], float(stream.average_rate or 0) or None


def frames_folder(name: str, movie: Path, annotations: Path, context: ReadContext) -> Path:
    """The folder for a movie's frames. It has the video's name, unless another movie's frames are there.

    Datasets name their videos alike, and earlier rows may still show those other frames. So each folder
    has a hidden file that says which dataset and which movie its frames came from.
    """
    usual = context.extracted_dir / name
    dataset_id, label = short_digest(os.path.realpath(annotations.parent)), usual / ".source"
    owner = label.read_text(errors="replace").split() if label.is_file() else []
    if not movie.is_file():
        # With --frames-dir, the user has said that the pictures there are this video's.
        is_own = context.frames_dir or not owner or owner[0] == dataset_id
        return usual if is_own else usual.with_name(f"{name}-{dataset_id}")
    movie_id = short_digest((os.path.realpath(movie), file_version(movie)))
    if owner[1:] == [movie_id]:
        return usual
    try:
        # This fails for all but one of the processes that want the folder at once.
        usual.mkdir(parents=True)
    except FileExistsError:
        return usual.with_name(f"{name}-{movie_id}")
    label.write_text(f"{dataset_id} {movie_id}\n")
    return usual


def extract_frames(movie: Path, wanted: Mapping[int, Path], size: Size) -> None:
    """Saves each frame, counted from 0, whose picture is not there yet. Raises `CorruptFile`."""
    if not (missing := {number: path for number, path in wanted.items() if not path.is_file()}):
        return
    for number, image in _by_number(movie, set(missing)):
        with errors_in(movie):
            read.check_shape((image.height, image.width), size, "its frames are")
        save_jpeg(image, missing[number])


def frames_at(video: QueriedVideo, seconds: Sequence[float], context: ReadContext) -> list[Path]:
    """The picture for each time, which is extracted if the video's file is there. Raises `CorruptFile`."""
    folder = frames_folder(safe_name(video.name), video.movie, video.where, context)
    paths = {time: folder / f"{round(time * 1000):08d}ms.jpg" for time in seconds}
    missing = sorted(time for time, path in paths.items() if not path.is_file())
    if missing and video.movie.is_file():
        for time, image in _by_time(video.movie, missing):
            save_jpeg(image, paths[time])
    return list(paths.values())


def _measure(movie: Path) -> tuple[float, Size]:
    """Its length in seconds from its first frame, and its upright size. Raises `CorruptFile`."""
    with _opened(movie) as (container, stream):
        start, first = _first(_timed_frames(container, stream))
        size = _upright(first).size[::-1]
        if _is_avi(container) and container.duration:
            return container.duration / av.time_base, size
        # Some containers count their stated length from 0 and some from the first frame, so the end is read.
        container.seek(start + round(_BEYOND_ANY_END_SECONDS / stream.time_base), stream=stream)
        ends = [
            (packet.pts + (packet.duration or 0)) * packet.time_base
            for packet in container.demux(stream, *container.streams.audio)
            if packet.pts is not None and not packet.is_discard
        ]
        if (seconds := float(max(ends, default=0) - start * stream.time_base)) <= 0:
            raise ValueError("its end cannot be read, as in a download that was cut short")
        return seconds, size


@contextmanager
def _opened(movie: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    kind = _CONTAINERS.get(movie.suffix.lower(), "mp4")
    try:
        with errors_in(movie), open(movie, "rb") as file, av.open(file, "r", format=kind) as container:
            if not container.streams.video:
                raise ValueError("it has no video stream")
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            yield container, stream
    except av.FFmpegError as error:
        raise CorruptFile(movie, error.strerror) from None


def _by_number(movie: Path, numbers: set[int]) -> Iterator[tuple[int, Image.Image]]:
    last, count = max(numbers), 0
    with _opened(movie) as (container, stream):
        # Frames are counted from the start: seeking goes by time, which drifts at a variable rate.
        for count, frame in enumerate(container.decode(stream), 1):
            if count - 1 in numbers:
                yield count - 1, _upright(frame)
            if count > last:
                return
    raise CorruptFile(movie, f"it has {count} frames, and the annotations reach frame {last}")


def _by_time(movie: Path, times: list[float]) -> Iterator[tuple[float, Image.Image]]:
    """`times` are in order, and count from the first frame. One that is past the end gets the last frame."""
    with _opened(movie) as (container, stream):
        frames = _timed_frames(container, stream)
        shown, following = _first(frames), next(frames, None)
        start = shown.tick
        for time in times:
            tick = start + round(time / stream.time_base)
            if (tick - shown.tick) * stream.time_base > _NEAR_SECONDS and not _is_avi(container):
                # A seek may land on a key frame that is decoded before the time but shown after it.
                for target in (tick, tick - round(_NEAR_SECONDS / stream.time_base)):
                    container.seek(target, stream=stream)
                    frames = _timed_frames(container, stream)
                    shown, following = _first(frames), next(frames, None)
                    if shown.tick <= tick:
                        break
            while following is not None and following.tick <= tick:
                shown, following = following, next(frames, None)
            yield time, _upright(shown.frame)


def _is_avi(container: Any) -> bool:
    """AVI stores no times of showing, and FFmpeg's guesses are out of order where there are B-frames."""
    return bool(container.format.name == "avi")


def _timed_frames(container: Any, stream: Any) -> Iterator[_TimedFrame]:
    """In the order in which they are shown. An AVI file must be read from its start."""
    if not _is_avi(container):
        yield from (
            _TimedFrame(frame.pts, frame) for frame in container.decode(stream) if frame.pts is not None
        )
        return
    # The decoder gives the frames in the right order, so the n-th of them takes the n-th packet's time.
    ticks: deque[int] = deque()
    for packet in container.demux(stream):
        if packet.dts is not None:
            ticks.append(packet.dts)
        yield from (_TimedFrame(ticks.popleft(), frame) for frame in packet.decode() if ticks)


def _first(frames: Iterator[_TimedFrame]) -> _TimedFrame:
    if (first := next(frames, None)) is None:
        raise ValueError("it has no frames, or is cut short")
    return first


def _upright(frame: Any) -> Image.Image:
    """As a player shows it. Phones store video on its side or mirrored, with a matrix that undoes that."""
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Image.fromarray(pixels)
