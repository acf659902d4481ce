"""Takes frames out of an mp4."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import av
from PIL import Image

from trackscore_server.build.annotations import CorruptFile
from trackscore_server.build.sources.reading import Size, blaming, same_shape
from trackscore_server.files.text import replacing

_JPEG_QUALITY = 92


def extract_frames(movie: Path, wanted: Mapping[int, Path], size: Size) -> None:
    """Saves each frame, counted from 0, whose picture is not there yet. Raises `CorruptFile`."""
    missing = {number: path for number, path in wanted.items() if not path.is_file()}
    if not missing:
        return
    for number, image in _decode(movie, set(missing)):
        if not same_shape((image.height, image.width), size):
            raise CorruptFile(
                movie, f"its frames are {image.width} x {image.height}, and its masks {size[1]} x {size[0]}"
            )
        missing[number].parent.mkdir(parents=True, exist_ok=True)
        with replacing(missing[number]) as draft:
            image.save(draft, "JPEG", quality=_JPEG_QUALITY)


def _decode(movie: Path, numbers: set[int]) -> Iterator[tuple[int, Image.Image]]:
    last, count = max(numbers), 0
    try:
        # Naming the format keeps FFmpeg from following a playlist that poses as an mp4.
        with blaming(movie), open(movie, "rb") as file, av.open(file, "r", format="mp4") as container:
            if not container.streams.video:
                raise ValueError("it has no video stream")
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            # Frames are counted from the start: seeking goes by time, which drifts at a variable rate.
            for count, frame in enumerate(container.decode(stream), 1):
                if count - 1 in numbers:
                    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
                    # Phones store upright video on its side. Older releases of av cannot tell.
                    yield count - 1, image.rotate(getattr(frame, "rotation", 0), expand=True)
                if count > last:
                    return
    except av.FFmpegError as error:
        raise CorruptFile(movie, error.strerror) from None
    raise CorruptFile(movie, f"it has {count} frames, and the annotations reach frame {last}")
