"""The samples as Parquet, and answers for built rows."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.rows import make_answer


def write_parquet(rows, path="train.parquet"):
    """Every row gets the keys of all the others, with nulls, as in any real mixed dataset."""
    pq.write_table(pa.Table.from_struct_array(pa.array(rows)), path)
    return path


def perfect_answer(row):
    row = json.loads(row) if isinstance(row, str) else row
    entries = [
        (track["id"], target["frame"], target.get("xy") or target.get("bbox"))
        for track in row["objects"]
        for target in track["targets"]
    ]
    return make_answer(row["task"], *entries)
