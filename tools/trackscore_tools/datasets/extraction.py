"""Takes frames out of video files."""

import struct
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
from PIL import Image

from trackscore_tools.datasets.annotations import CorruptFile
from trackscore_tools.datasets.reading import Size, blaming, same_shape
from trackscore_tools.datasets.resizing import save_jpeg

# Naming the container keeps FFmpeg from following a playlist that poses as a video. The others are mp4.
_CONTAINERS = {".mkv": "matroska", ".webm": "matroska", ".avi": "avi"}
# Decoding on is quicker than seeking, which starts again from a key frame, up to about this far.
_NEAR_SECONDS = 3.0
_BEYOND_ANY_END_SECONDS = 1_000_000


class _Timed(NamedTuple):
    tick: int
    """When it is shown, in its stream's time base."""
    frame: Any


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


def _timed_frames(container: Any, stream: Any) -> Iterator[_Timed]:
    """In the order in which they are shown. An AVI file must be read from its start."""
    if not _is_avi(container):
        yield from (_Timed(frame.pts, frame) for frame in container.decode(stream) if frame.pts is not None)
        return
    # The decoder gives the frames in the right order, so the n-th of them takes the n-th packet's time.
    ticks: deque[int] = deque()
    for packet in container.demux(stream):
        if packet.dts is not None:
            ticks.append(packet.dts)
        yield from (_Timed(ticks.popleft(), frame) for frame in packet.decode() if ticks)


def _first(frames: Iterator[_Timed]) -> _Timed:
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
