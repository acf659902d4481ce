"""Rows in Parquet files. pyarrow is imported on first use, since the `service` extra lacks it."""

import os
from collections.abc import Container, Iterator
from typing import Any

from trackscore._protocol.security import FilePath

# Rows with masks or pictures can take a megabyte each.
BATCH_ROWS = 256


def is_parquet(path: FilePath) -> bool:
    """Goes by the contents. A pipe is never Parquet, and is left unread."""
    if path == "-" or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def named_parquet(path: FilePath | None) -> bool:
    return path is not None and os.fspath(path).lower().endswith(".parquet")


def read_rows(path: FilePath) -> Iterator[dict[str, Any]]:
    """Raises `OSError`, for a damaged file too."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Given a name, pyarrow would also accept the address of a remote store.
        with open(path, "rb") as file:
            for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS):
                yield from batch.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise OSError(str(error)) from None


def copy_rows(source: FilePath, target: FilePath, numbers: Container[int]) -> None:
    """Writes the rows with these numbers, counted from 1, under the same schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with open(source, "rb") as file, open(target, "wb") as sink:
            table, first = pq.ParquetFile(file), 1
            with pq.ParquetWriter(sink, table.schema_arrow) as writer:
                for batch in table.iter_batches(BATCH_ROWS):
                    wanted = [number in numbers for number in range(first, first + len(batch))]
                    first += len(batch)
                    if any(wanted):
                        writer.write_batch(batch.filter(pa.array(wanted)))
    except pa.ArrowException as error:
        raise OSError(f"{os.fspath(source)} is damaged: {error}") from None
