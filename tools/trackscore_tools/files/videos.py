"""The kinds of video file that rows may name."""

from typing import NamedTuple


class VideoKind(NamedTuple):
    container: str
    """As FFmpeg calls it."""
    media_type: str


VIDEO_KINDS = {
    ".mp4": VideoKind("mp4", "video/mp4"),
    ".mov": VideoKind("mp4", "video/quicktime"),
    ".m4v": VideoKind("mp4", "video/mp4"),
    ".mkv": VideoKind("matroska", "video/x-matroska"),
    ".webm": VideoKind("matroska", "video/webm"),
    ".avi": VideoKind("avi", "video/x-msvideo"),
}
"""By the file's ending."""
