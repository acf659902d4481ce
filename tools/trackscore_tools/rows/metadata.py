"""What a row's `metadata` says about its video. Scoring ignores it, so it may hold anything."""

from trackscore._rows import InvalidRowError, values

Sides = tuple[int, int]
"""Width and height in pixels."""
IMPORTED_FROM = "imported_from"
"""The field in which `import` names the results that a line's answer was picked from."""


def is_imported(row: values.Fields) -> bool:
    """The field outlasts the answer, so it counts only while the line's one policy is still those results."""
    return IMPORTED_FROM in row and row.get("policies") == [row[IMPORTED_FROM]]


def video_sides(row: values.Fields) -> Sides | None:
    """If the row's metadata gives them."""
    try:
        metadata = values.as_mapping(row.get("metadata"), "metadata")
        size = values.as_mapping(metadata.get("original_video_size"), "size")
        width, height = (values.as_integer(size.get(key), key) for key in ("width", "height"))
    except InvalidRowError:
        return None
    return (width, height) if min(width, height) > 0 else None
