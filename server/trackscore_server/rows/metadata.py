"""What a row's `metadata` says about its video. Scoring ignores it, so it may hold anything."""

from trackscore._rows import InvalidRowError, values

Sides = tuple[int, int]
"""Width and height in pixels."""


def video_sides(row: values.Fields) -> Sides | None:
    """If the row's metadata gives them."""
    try:
        metadata = values.as_mapping(row.get("metadata"), "metadata")
        size = values.as_mapping(metadata.get("original_video_size"), "size")
        width, height = (values.as_integer(size.get(key), key) for key in ("width", "height"))
    except InvalidRowError:
        return None
    return (width, height) if min(width, height) > 0 else None
