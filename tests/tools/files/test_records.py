import gzip
import json

import pytest

from trackscore_tools.files.records import read_records
from trackscore_tools.files.text import write_text

ROWS = [{"a": "é\u2028"}, {"b": [1, {"c": "]"}]}, {"d": None}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FORMS = {
    "plain": LINES.encode(),
    "bom-crlf": LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": LINES.replace("\n", "\r").encode(),
    "blank-lines": ("\n \n" + LINES.replace("\n", "\n\n\t")).encode(),
    "joined-files-with-boms": b"".join(line.encode("utf-8-sig") + b"\n" for line in LINES.split("\n")),
    **{encoding: LINES.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "gzip": gzip.compress(LINES.encode()),
    "gzip-utf-16-array": gzip.compress(json.dumps(ROWS).encode("utf-16")),
    "array": json.dumps(ROWS).encode(),
    "indented-array": json.dumps(ROWS, indent=2).encode(),
    "indented-objects": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "rows").write_bytes(data)
        return list(read_records(tmp_path / "rows"))

    return read


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert [(record.fields, record.error) for record in read(FORMS[form])] == [(row, None) for row in ROWS]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (b'{"a": ', "not JSON"),
        (b"7", "must be a JSON object"),
        (b'{"a": "\xe9"}', "not valid UTF-8"),
        (b"[" * 9999, "nests"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_line_is_numbered_and_the_rest_are_read(read, line, error):
    first, bad, last = read(b'{"n": 1}\n\n' + line + b'\n{"n": 4}')
    assert [(first.line, first.fields), (last.line, last.fields)] == [(1, {"n": 1}), (4, {"n": 4})]
    assert bad.line == 3
    assert error in bad.error


def test_a_broken_item_of_an_indented_array_is_named_by_its_line_and_ends_the_reading(read):
    first, broken = read(b"\n" + json.dumps(ROWS, indent=2).replace('"b"', "b").encode())
    assert (first.line, first.fields, broken.line) == (3, ROWS[0], 7)
    assert broken.error.endswith("at column 5; nothing after it could be read")


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(ROWS).encode()[:-1],
        json.dumps(ROWS).encode()[:-4],
        gzip.compress(LINES.encode() * 5000)[:-20],
        LINES.encode("utf-16")[:-3],
    ],
    ids=["array", "item", "gzip", "utf-16"],
)
def test_a_file_that_was_cut_short_keeps_its_rows_and_ends_in_an_error(read, data):
    records = read(data)
    assert [record.fields for record in records[:2]] == ROWS[:2]
    assert records[-1].error


def test_output_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_text(path) as output:
        output.write("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz"])
def test_output_has_no_name_until_it_is_whole_so_that_a_kill_leaves_nothing(tmp_path, name):
    with write_text(tmp_path / name) as output:
        output.write(LINES)
        output.flush()
        assert list(tmp_path.iterdir()) == []
    assert [record.fields for record in read_records(tmp_path / name)] == ROWS
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")


def test_a_log_line_on_top_does_not_make_the_file_an_array(read):
    assert [record.fields for record in read(b"[INFO] started\n" + LINES.encode())] == [{}, *ROWS]


def test_a_gzip_file_that_ends_in_its_header_is_named(read):
    with pytest.raises(OSError, match="gzip data is damaged"):
        read(FORMS["gzip"][:5])
