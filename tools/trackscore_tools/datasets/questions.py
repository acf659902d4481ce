"""Turns question sets into rows, each for the first verifier that fits its gold."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from trackscore._rows import values
from trackscore._rows.routing import ROUTES
from trackscore._rows.values import Fields
from trackscore_server.answers.final import bare_gold
from trackscore_server.verifiers.mcqa.question import Choices, gold_letter
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.builder import agent_ref
from trackscore_tools.datasets.context import ReadContext, errors_in
from trackscore_tools.datasets.pictures import Resizer
from trackscore_tools.datasets.question_layouts import UnknownLayout, read_question
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Picture, VideoFile, pictures_of, text_of, videos_of, with_files
from trackscore_tools.files.records import Json
from trackscore_tools.files.text import replacing

_BOXED_LETTER = "End your reply with the letter of the right option, and nothing else, inside \\boxed{}."
_BOXED_ANSWER = "End your reply with the final answer, and nothing else, inside \\boxed{}."
_TAGGED_ANSWER = "End your reply with the final answer, and nothing else, inside <answer></answer>."
_AGENTS = {
    "mcqa": "mcqa_simple_agent",
    "math": "math_with_judge_simple_agent",
    "numeric": "math_with_judge_simple_agent",
    "judge": "equivalence_llm_judge_simple_agent",
}
_STARTS_WITH_LETTER = re.compile(r"[(\[]?[A-Z](?:[.:)\]]|$)")
_LATEX_WORDS = re.compile(r"\\(?:text[a-z]*|mbox|mathrm|operatorname|begin|end)\s*\{[^{}]*\}|\\[A-Za-z]+")
# A gold in words has other spellings that are just as right, and only a judge model would know them.
_WORD = re.compile(r"[^\W\d_]{3}|[\u2e80-\ud7ff]")
_SIGN_OF_MATH = re.compile(r"[0-9\\+=^<>/-]|^[a-z]$")
_MARKER = r"[(\[\uff08]?([A-Z]) ?[.:)\]\uff09\uff0e\uff1a\u3001]"
# Options on lines of their own are the surer sign, so they are looked for first.
_MARKERS = (re.compile(rf"^[ \t*-]*{_MARKER}", re.MULTILINE), re.compile(rf"(?<![A-Za-z0-9(]){_MARKER}"))


Convert = Callable[[Fields, str, ReadContext], Example | None]
"""Takes a record's columns and its `source_id`. None: it was left out, and counted. Raises `ValueError`."""


def record_examples(
    file: Path, convert: Convert, context: ReadContext, resizer: Resizer
) -> Iterator[Example]:
    """For the sets in which each record brings its own prompt, pictures and truth."""
    name = file.name if file == context.path else file.relative_to(context.path)
    unknown: set[str] = set()
    previous = 0
    for number, record in enumerate(read.read_rows(file, context), 1):
        # A JSON array may have all its records on one line.
        place = f"{record.line}.{number}" if record.line == previous else str(record.line)
        where, previous = f"{file}, line {record.line}" + f", record {number}" * ("." in place), record.line
        with context.skipping(where):
            try:
                example = convert(record.fields, f"{name}:{place}", context)
            except UnknownLayout as error:
                if str(error) not in unknown:
                    unknown.add(str(error))
                    raise
                context.leave_out("further records with such columns")
                continue
            if example:
                yield _with_files(example, where, file, context, resizer)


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


def question_example(fields: Fields, source_id: str, context: ReadContext) -> Example | None:
    chat, given, options = read_question(fields)
    asked = [message for message in chat if message.role == "user"]
    if not (question := text_of(asked[-1:]).strip()):
        raise ValueError("prompt has no question from the user")
    if options and lettered_options(question) != options:
        asked[-1].parts.append(option_lines(options))
        question = text_of(asked[-1:]).strip()
    source = values.as_text(values.get(fields, "data_source") or "qa", "data_source")
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    truth = _among(options, given) if options else _truth(source, question, given)
    if isinstance(truth, str):
        context.leave_out(f"questions from {source} {truth}")
        return None

    kind, gold, words = truth["verifier"], truth["expected_answer"], text_of(chat)
    is_tagged = kind == "judge" and "\\boxed" not in words
    if kind == "mcqa":
        asked[-1].parts.append(f"\n{_BOXED_LETTER}")
    elif "\\boxed" not in words:
        asked[-1].parts.append(f"\n{_TAGGED_ANSWER if is_tagged else _BOXED_ANSWER}")
    row = {"agent_ref": agent_ref(_AGENTS[kind]), "data_source": source, "source_id": source_id}
    gold = gold[0] if isinstance(gold, list) else gold
    answer = f"<answer>{gold}</answer>" if is_tagged else f"\\boxed{{{gold}}}"
    return Example(
        {**row, "question": question, **truth},
        chat,
        kind,
        source,
        question,
        answer,
        needs_judge=kind == "judge",
    )


def _truth(source: str, question: str, given: Any) -> Json | str:
    """The fields that choose its verifier, with the gold; or why none can score it."""
    if isinstance(given, list) and all(isinstance(item, str) for item in given):
        golds = list(dict.fromkeys(filter(None, map(bare_gold, given))))
        # Of several letters or numbers, such as an equation's roots, all may be due and not any one.
        if any(_is_words(gold) and not _STARTS_WITH_LETTER.fullmatch(gold) for gold in golds):
            return {"verifier": "judge", "expected_answer": golds}
    # Such as test cases, which are sound but beyond these verifiers.
    if isinstance(given, list | dict | bool):
        return f"whose gold is a {type(given).__name__}, not one answer"
    if not (gold := bare_gold(values.as_text_or_number(given, "the gold"))):
        return "with no answer"
    if source in ROUTES["math"].data_sources:
        return {
            "verifier": "math",
            "expected_answer": gold,
            "reward_model": {"style": "rule", "ground_truth": gold},
        }
    options = lettered_options(question)
    # A gold such as 12 may equal an option's text by chance, so only a letter makes this multiple choice.
    letter = gold_letter(gold, Choices([*options.items()])) if _STARTS_WITH_LETTER.match(gold) else None
    if letter in options:
        return choice_row(options, letter)
    if letter:
        return "whose gold is a letter that is not among any lettered options"
    return {"verifier": "judge" if _is_words(gold) else "numeric", "expected_answer": gold}


def _is_words(gold: str) -> bool:
    return bool(_WORD.search(_LATEX_WORDS.sub("", gold)) or not _SIGN_OF_MATH.search(gold))


def _among(options: dict[str, str], given: Any) -> Json | str:
    """As `_truth`, for a question whose options have a column. Its gold is a letter or an option's text."""
    if isinstance(given, list | dict | bool):
        return f"whose gold is a {type(given).__name__}, not one answer"
    if isinstance(given, int) and 0 <= given <= len(options):
        return "whose gold is a number, which may count the options from 0 or from 1: give the letter"
    gold = bare_gold(values.as_text_or_number(given, "the gold"))
    letter = gold_letter(gold, Choices([*options.items()])) if gold else None
    return choice_row(options, letter) if letter in options else "whose gold is not one of their options"


def option_lines(options: Mapping[str, str]) -> str:
    return "".join(f"\n{letter}. {text}" for letter, text in options.items())


def choice_row(options: Mapping[str, str], letter: str | None) -> Json:
    return {
        "verifier": "mcqa",
        "options": [{key: text} for key, text in options.items()],
        "expected_answer": letter,
    }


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

    if not all(picture.source for picture in pictures_of(example.chat)):
        raise ValueError("the prompt has a place for a picture that images does not give")
    if not all(video.source and isinstance(video.source, str) for video in videos_of(example.chat)):
        raise ValueError("videos must give a path or a URL for each video in the prompt")
    shown = [*pictures_of(example.chat), *videos_of(example.chat)]
    first = next((picture.source for picture in shown), example.split_key)
    return replace(example, chat=with_files(example.chat, locate), split_key=first)


def _save(contents: bytes, where: str, folder: Path) -> Path:
    with errors_in(f"{where}, an embedded picture"), Image.open(io.BytesIO(contents)) as image:
        path = folder / f"{hashlib.sha256(contents).hexdigest()[:32]}.{str(image.format).lower()}"
    if not path.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(contents)
    return path
