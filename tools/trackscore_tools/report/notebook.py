"""A row and its scores as a notebook shows them: the report's cards, in a frame of their own."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from trackscore import Completion, Row, Score
from trackscore._rows import Encoder, values
from trackscore._rows.completions import text_in
from trackscore_tools.files.records import Record
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.report.page import Gallery, make_page, script_json
from trackscore_tools.report.step import Selection, Step
from trackscore_tools.rows import valid_row
from trackscore_tools.runs.rollouts import ScoredRecord, settled

# A selection has three sets of this size.
_SET_SIZE = 8
# The frame has no origin, so neither page can touch the other. Its height is all that passes between them.
# A notebook that runs no scripts of its outputs keeps the first height.
_FIT = (
    "const { port1, port2 } = new MessageChannel();"
    "port1.onmessage = ({ data }) => this.style.height = Math.min(Number(data), 1200) + 'px';"
    "this.contentWindow.postMessage(null, '*', [port2])"
)
_FRAME = (
    '<iframe sandbox="allow-scripts" title="Scores" style="width: 100%; height: 600px; border: 0" '
    'onload="{fit}" srcdoc="{page}"></iframe>'
)


def draw(
    row: Row,
    completions: Sequence[Completion],
    encoder: Encoder,
    server_defaults: Mapping[str, Any] | None,
    scores: Sequence[Score],
) -> str:
    """HTML for a valid row, which was scored with the encoder's options and a server's defaults."""
    record, verifier = Record(1, "", dict(values.as_row(row))).read(encoder)
    item = settled(ScoredRecord(record, verifier, [], list(scores)), encoder, server_defaults)
    as_completion = valid_row(item.record.fields).as_completion
    item.completions = [
        as_completion(sent.tracks) if sent.HasField("tracks") else text_in(sent)
        for sent in encoder.group(row, completions).predictions
    ]
    step = Step(Selection(size=_SET_SIZE, seed=0), PictureFinder([Path()], chosen=None))
    step.add(item)
    gallery = Gallery(step)
    shown = len(gallery.rollouts)
    page = make_page(
        __package__,
        "notebook",
        ["notebook.js"],
        title="Scores",
        allow="img-src data:",
        selection=f"{shown} of the {len(scores):,} answers: the worst, the best, and some at random."
        * (shown < len(scores)),
        data=script_json(gallery.to_dict()),
    )
    return _FRAME.format(fit=escape(_FIT), page=escape(page))
