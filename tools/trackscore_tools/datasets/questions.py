"""Turns verl-style question sets into rows that a rule can score."""

import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from trackscore._rows import values
from trackscore._rows.routing import ROUTES
from trackscore._rows.text import verl_gold
from trackscore_server.answers.final import bare_gold
from trackscore_server.verifiers.mcqa.question import Choices, gold_letter
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.builder import agent_ref
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in
from trackscore_tools.datasets.pictures import Resizer
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import (
    Message,
    Picture,
    VideoFile,
    pictures_of,
    read_chat,
    text_of,
    videos_of,
)
from trackscore_tools.files.records import Json, Record
from trackscore_tools.files.text import replacing

_BOXED_LETTER = "End your reply with the letter of the right option, and nothing else, inside \\boxed{}."
_BOXED_ANSWER = "End your reply with the final answer, and nothing else, inside \\boxed{}."
_STARTS_WITH_LETTER = re.compile(r"[(\[]?[A-Z](?:[.:)\]]|$)")
_LATEX_WORDS = re.compile(r"\\(?:text[a-z]*|mbox|mathrm|operatorname|begin|end)\s*\{[^{}]*\}|\\[A-Za-z]+")
# A gold in words has other spellings that are just as right, and only a judge model would know them.
_WORD = re.compile(r"[^\W\d_]{3}|[\u2e80-\ud7ff]")
_SIGN_OF_MATH = re.compile(r"[0-9\\+=^<>/-]|^[a-z]$")
_MARKER = r"[(\[\uff08]?([A-Z]) ?[.:)\]\uff09\uff0e\uff1a\u3001]"
# Options on lines of their own are the surer sign, so they are looked for first.
_MARKERS = (re.compile(rf"^[ \t*-]*{_MARKER}", re.MULTILINE), re.compile(rf"(?<![A-Za-z0-9(]){_MARKER}"))


def question_examples(file: Path, context: ReadContext, resizer: Resizer) -> Iterator[Example]:
    for record in read.read_rows(file, context):
        where = f"{file}, line {record.line}"
        try:
            with errors_in(where):
                example = _convert(record, file, context)
            if example:
                yield _with_files(example, where, file, context, resizer)
        except CorruptFile as fault:
            context.skip(fault)


def lettered_options(question: str) -> dict[str, str]:
    """The last list of two or more options that runs A, B, C...

    >>> lettered_options("Which is larger? (A) 3 (B) 12\\nSay why.")
    {'A': '3', 'B': '12'}
    """
    for pattern in _MARKERS:
        best: list[re.Match[str]] = []
        run: list[re.Match[str]] = []
        for marker in pattern.finditer(question):
            if marker[1] == "A":
                run = [marker]
            elif run and ord(marker[1]) == ord("A") + len(run):
                run.append(marker)
                best = run
        if best:
            ends = [marker.start() for marker in best[1:]] + [len(question)]
            texts = (question[marker.end() : end].strip() for marker, end in zip(best, ends, strict=True))
            return {m[1]: text.partition("\n")[0].strip(" ,;") for m, text in zip(best, texts, strict=True)}
    return {}


def _convert(record: Record, file: Path, context: ReadContext) -> Example | None:
    fields, chat = record.fields, read_chat(record.fields)
    asked = [message for message in chat if message.role == "user"]
    if not (question := text_of(asked[-1:]).strip()):
        raise ValueError("prompt has no question from the user")
    if not all(picture.source for picture in pictures_of(chat)):
        raise ValueError("the prompt has a place for a picture that images does not give")
    if not all(video.source and isinstance(video.source, str) for video in videos_of(chat)):
        raise ValueError("videos must give a path or a URL for each video in the prompt")
    source = values.as_text(values.get(fields, "data_source") or "qa", "data_source")
    given = values.as_mapping(fields.get("reward_model"), "reward_model").get("ground_truth")
    # Some sets give several answers or test cases, which are sound but beyond these verifiers.
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    is_plain = not isinstance(given, list | dict | bool)
    gold = bare_gold(verl_gold(fields)) if is_plain else ""
    no_gold = "with no answer" if is_plain else f"whose gold is a {type(given).__name__}, not one answer"
    truth = _truth(source, question, gold) if gold else no_gold
    if isinstance(truth, str):
        context.leave_out(f"questions from {source} {truth}")
        return None

    kind = truth["verifier"]
    if kind == "mcqa" or "\\boxed" not in text_of(chat):
        asked[-1].parts.append("\n" + (_BOXED_LETTER if kind == "mcqa" else _BOXED_ANSWER))
    agent = "mcqa_simple_agent" if kind == "mcqa" else "math_with_judge_simple_agent"
    name = file.name if file == context.path else file.relative_to(context.path)
    row = {
        "agent_ref": agent_ref(agent),
        "data_source": source,
        "source_id": f"{name}:{record.line}",
        "question": question,
        "expected_answer": gold,
        **truth,
    }
    return Example(row, chat, kind, source, question, f"\\boxed{{{row['expected_answer']}}}")


def _truth(source: str, question: str, gold: str) -> Json | str:
    """The fields that choose its verifier, or why none can score it."""
    if source in ROUTES["math"].data_sources:
        return {"verifier": "math", "reward_model": {"style": "rule", "ground_truth": gold}}
    options = lettered_options(question)
    # A gold such as 12 may equal an option's text by chance, so only a letter makes this multiple choice.
    letter = gold_letter(gold, Choices([*options.items()])) if _STARTS_WITH_LETTER.match(gold) else None
    if letter in options:
        listed = [{letter: text} for letter, text in options.items()]
        return {"verifier": "mcqa", "options": listed, "expected_answer": letter}
    if letter:
        return "whose gold is a letter that is not among any lettered options"
    if _WORD.search(_LATEX_WORDS.sub("", gold)) or not _SIGN_OF_MATH.search(gold):
        return "that need a judge model"
    return {"verifier": "numeric"}


def _with_files(example: Example, where: str, file: Path, context: ReadContext, resizer: Resizer) -> Example:
    """The example with a full path for each picture and video. Questions on one share a split key."""

    def locate(picture: Picture) -> Picture:
        if isinstance(picture, VideoFile):
            folder = context.videos_dir or file.parent
            return VideoFile(str(folder / picture.path)) if picture.path else picture
        if isinstance(picture.source, bytes):
            return Picture(str(resizer.copy(_save(picture.source, where, context.extracted_dir))))
        if picture.path:
            return Picture(str(resizer.copy((context.frames_dir or file.parent) / picture.path)))
        return picture

    chat = [
        Message(message.role, [locate(part) if isinstance(part, Picture) else part for part in message.parts])
        for message in example.chat
    ]
    shown = [*pictures_of(example.chat), *videos_of(example.chat)]
    first = next((picture.source for picture in shown), example.split_key)
    return replace(example, chat=chat, split_key=first)


def _save(contents: bytes, where: str, folder: Path) -> Path:
    with errors_in(f"{where}, an embedded picture"), Image.open(io.BytesIO(contents)) as image:
        path = folder / f"{hashlib.sha256(contents).hexdigest()[:32]}.{str(image.format).lower()}"
    if not path.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(contents)
    return path
