"""A row's values as JSON can hold them. Parquet also has bytes, dates, decimals and NaN."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from trackscore._rows.stored import data_url


def plain_json(value: Any) -> Any:
    """Bytes that are not text, such as a picture's, become a data URL.

    >>> plain_json({"gap": float("nan"), "counts": b"0a1", "images": [b"\\xff"]})
    {'gap': None, 'counts': '0a1', 'images': ['data:application/octet-stream;base64,/w==']}
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): plain_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return data_url(value, "application/octet-stream")
    return str(value)
