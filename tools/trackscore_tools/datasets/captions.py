"""Turns CapRL's records into rows that ask for a caption, from which a reader answers their questions."""

import json
from collections.abc import Mapping

from trackscore._rows import Encoder, values
from trackscore._rows.judged import caption_questions
from trackscore._rows.values import Fields
from trackscore_server.verifiers.mcqa.question import Choices, gold_letter
from trackscore_tools.datasets.builder import agent_ref
from trackscore_tools.datasets.context import ReadContext
from trackscore_tools.datasets.question_layouts import UnknownLayout, media_columns
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Message, pictures_of, read_chat, text_of, videos_of

_HOLDERS = ("qa_list", "questions", "message", "reward_model", "ground_truth")
_DESCRIBE = (
    "\nDescribe this {} in detail, so that someone who has not seen it could answer questions about it."
)
_ENCODER = Encoder()


def caption_example(fields: Fields, source_id: str, context: ReadContext) -> Example | None:
    if all(values.get(fields, name) is None for name in _HOLDERS):
        raise UnknownLayout(
            fields, "image_path with qa_list; or message; or prompt with reward_model.ground_truth"
        )
    questions = []
    for question, options, answer in caption_questions(
        _ENCODER.read({**fields, "verifier": "caption"}).fields
    ):
        # A model wrote these, and some are unfit to ask.
        letter, letters = gold_letter(answer, Choices(options)), [letter for letter, _ in options]
        if question and letter in letters and len(set(letters)) == len(letters) > 1:
            listed = [{letter: text} for letter, text in options]
            questions.append({"question": question, "options": listed, "answer": letter})
        else:
            context.leave_out("questions whose answer is not one of two or more lettered options")
    if not questions:
        context.leave_out("records with no question")
        return None

    chat = _own_prompt(fields)
    if not (shown := [*pictures_of(chat), *videos_of(chat)]):
        raise ValueError("it names no picture or video to describe")
    # A policy that saw the questions would answer them, and not learn to describe.
    words = text_of(chat)
    if not words or any(str(item["question"]) in words for item in questions):
        chat = [Message("user", [*shown, _DESCRIBE.format("video" if videos_of(chat) else "picture")])]
    source = values.as_text(values.get(fields, "data_source") or "caprl", "data_source")
    row = {
        "agent_ref": agent_ref("caption_agent"),
        "verifier": "caption",
        "source_id": source_id,
        "questions": questions,
    }
    return Example(row, chat, "caption", source, source_id, None, needs_judge=True)


def _own_prompt(fields: Fields) -> list[Message]:
    """Without the turn in which CapRL's picture rows keep their questions."""
    turns = values.get(fields, "message") or values.get(fields, "prompt")
    if isinstance(turns, str) and "message" in fields:
        turns = json.loads(turns)
    if isinstance(turns, list):
        turns = [turn for turn in turns if isinstance(turn, Mapping) and turn.get("role") != "answer"]
    chat = read_chat({"prompt": turns})
    is_whole = (shown := [*pictures_of(chat), *videos_of(chat)]) and all(item.source for item in shown)
    return chat if is_whole else read_chat({"prompt": turns, **media_columns(fields)})
