"""What `eval` puts into a request, for servers that each know other fields."""

import json

import pytest

from tests.support.rows import BOX_ROW
from tests.support.shared import read_jsonl
from tests.tools.cli.chat_server import reply
from tests.tools.datasets.sources import write_lines


@pytest.fixture
def rows(tmp_path):
    return write_lines(tmp_path / "rows", [{**BOX_ROW, "prompt": str(n)} for n in range(4)])


def gemini(names):
    lines = (f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in names)
    return 400, [{"error": {"code": 400, "message": "\n".join(lines), "status": "INVALID_ARGUMENT"}}]


def openai(names):
    message = f"Unsupported parameter: '{names[0]}' is not supported with this model."
    hint = " Use 'max_completion_tokens' instead." * (names[0] == "max_tokens")
    return 400, {"error": {"message": message + hint, "param": names[0], "code": "unsupported_parameter"}}


def listing(names):
    return 422, {"detail": f"Unexpected fields in the request: {set(names)}"}


def pydantic(names):
    return 422, {"detail": [{"type": "extra_forbidden", "loc": ["body", name]} for name in names]}


def refusing(complain, *unknown):
    def respond(body):
        names = [name for name in unknown if name in body]
        return complain(names) if names else reply("There")

    return respond


@pytest.mark.parametrize(
    ("complain", "unknown", "sent"),
    [
        (gemini, ["seed"], {"max_tokens", "temperature", "top_p"}),
        (openai, ["max_tokens"], {"max_completion_tokens", "temperature", "top_p", "seed"}),
        (openai, ["max_tokens", "top_p"], {"max_completion_tokens", "temperature", "seed"}),
        (listing, ["top_p", "seed"], {"max_tokens", "temperature"}),
        (pydantic, ["top_p", "seed"], {"max_tokens", "temperature"}),
    ],
)
def test_a_field_that_the_server_does_not_know_is_dropped_or_renamed_and_that_is_said_once(
    model, evaluate, rows, out, complain, unknown, sent
):
    model.respond = refusing(complain, *unknown)
    result = evaluate(rows, "--max-tokens=77", "--concurrency=2")
    assert result.status == 0, result.err
    accepted = [body for body in model.bodies if body.keys().isdisjoint(unknown)]
    assert [body.keys() - {"model", "messages"} for body in accepted] == [sent] * 4
    assert {body.get("max_tokens") or body["max_completion_tokens"] for body in accepted} == {77}
    assert len(model.bodies) <= 4 + 2 * len(unknown)
    assert result.err.splitlines() == [
        f"the server does not know the field {name}, so it is "
        + ("sent as max_completion_tokens" if name == "max_tokens" else "left out")
        for name in unknown
    ]
    assert [line["eval"]["unknown_fields"] for line in read_jsonl(out)] == [unknown] * 4
    assert evaluate(rows, "--max-tokens=77").status == 0 and len(read_jsonl(out)) == 4


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 2048",
        "Unsupported value: 'temperature' does not support 0 with this model.",
        "Unknown name 'video_url' at messages[0]. The request was {'seed': 1, 'top_p': 1}",
        "unknown field `colour`, expected one of `model`, `seed`",
        "Unknown parameter: 'messages[0].content[0].video_url'.",
    ],
)
def test_any_other_complaint_changes_nothing(model, evaluate, rows, message):
    model.respond = lambda body: (400, {"error": {"message": message}})
    result = evaluate(rows)
    assert (result.status, len(model.bodies)) == (3, 4)
    assert message in result.err and "does not know" not in result.err


def test_extra_fields_are_merged_last_and_null_removes_one(model, evaluate, rows):
    model.respond = lambda body: reply("There")
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "top_p": 0.5, "seed": None}
    assert evaluate(rows, "--extra-body", json.dumps(extra)).status == 0
    del model.bodies[0]["messages"]
    assert model.bodies[0] == {
        "model": "tiny",
        "max_tokens": 2048,
        "temperature": 1,
        "top_p": 0.5,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    in_another_order = json.dumps(extra, sort_keys=True)
    assert (evaluate(rows, "--extra-body", in_another_order).status, len(model.bodies)) == (0, 4)
    assert "answers made with --extra-body" in evaluate(rows).err


def test_a_field_that_the_user_asked_for_is_never_dropped(model, evaluate, rows, out):
    model.respond = refusing(gemini, "top_k")
    result = evaluate(rows, '--extra-body={"top_k": 5}', "--concurrency=1")
    assert (result.status, len(model.bodies), out.read_text()) == (2, 1, "")
    assert "does not know top_k, so take that out of --extra-body" in result.err
