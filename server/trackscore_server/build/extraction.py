"""Takes frames out of video files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from PIL import Image

from trackscore_server.build.annotations import CorruptFile
from trackscore_server.build.reading import CONTAINERS, Size, blaming, same_shape
from trackscore_server.build.resizing import save_jpeg

# Decoding on is quicker than seeking, which starts again from a key frame, up to about this far.
_NEAR_SECONDS = 3.0


def extract_frames(movie: Path, wanted: Mapping[int, Path], size: Size) -> None:
    """Saves each frame, counted from 0, whose picture is not there yet. Raises `CorruptFile`."""
    missing = {number: path for number, path in wanted.items() if not path.is_file()}
    for number, image in _by_number(movie, set(missing)) if missing else ():
        if not same_shape((image.height, image.width), size):
            raise CorruptFile(
                movie, f"its frames are {image.width} x {image.height}, and its masks {size[1]} x {size[0]}"
            )
        save_jpeg(image, missing[number])


def extract_moments(movie: Path, wanted: Mapping[float, Path]) -> None:
    """Saves the frame at each time, in seconds, whose picture is not there yet. Raises `CorruptFile`."""
    missing = sorted(time for time, path in wanted.items() if not path.is_file())
    for time, image in _by_time(movie, missing) if missing else ():
        save_jpeg(image, wanted[time])


def measure(movie: Path) -> tuple[float, Size]:
    """Its length in seconds, and its upright size. Raises `CorruptFile`."""
    with _opened(movie) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None or not container.duration:
            raise ValueError("it has no frames, or does not say how long it is")
        return container.duration / av.time_base, _upright(first).size[::-1]


@contextmanager
def _opened(movie: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    kind = CONTAINERS.get(movie.suffix.lower(), "mp4")
    try:
        with blaming(movie), open(movie, "rb") as file, av.open(file, "r", format=kind) as container:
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
    """`times` are in order. One that is past the end gets the last frame."""
    with _opened(movie) as (container, stream):
        start = stream.start_time or 0
        shown: Any = None
        for time in times:
            tick = start + round(time / stream.time_base)
            if shown is None or (tick - shown.pts) * stream.time_base > _NEAR_SECONDS:
                container.seek(tick, stream=stream)
                frames = (frame for frame in container.decode(stream) if frame.pts is not None)
                shown, following = next(frames, None), next(frames, None)
                if shown is None:
                    raise ValueError(f"it has no frame at {time:g} s")
            while following is not None and following.pts <= tick:
                shown, following = following, next(frames, None)
            yield time, _upright(shown)


def _upright(frame: Any) -> Image.Image:
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    # Phones store upright video on its side. Older releases of av cannot tell.
    return image.rotate(getattr(frame, "rotation", 0), expand=True)
