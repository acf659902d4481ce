"""Estimates the longest prompt and answer in tokens, since trainers cut both short in silence."""

import math
import re

from trackscore._rows.values import Fields
from trackscore_server.verifiers.tracks.formats.qwen import QWEN_CELL_PIXELS, QWEN_MOST_PIXELS, qwen_resize
from trackscore_tools.files.chats import pictures_of, read_chat, text_of, videos_of
from trackscore_tools.pictures import picture_sides

# The tokenizers of Qwen and SmolVLM give each digit a token, and join short runs of punctuation.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}| ?[^\w\s]{1,2}|\s+|.")
_TOKENS_ROUND_A_PICTURE, _TOKENS_OF_A_TEMPLATE = 2, 32
# Room for the estimate's error, and for a model that puts spaces into its JSON.
_PROMPT_MARGIN, _ANSWER_MARGIN, _STEP = 1.1, 1.5, 256


def text_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


class Budget:
    def __init__(self) -> None:
        self._prompt = self._pictures = self._answer = self._unsized_rows = 0

    def add(self, row: Fields, perfect_answer: str | None) -> None:
        self._answer = max(self._answer, text_tokens(perfect_answer or ""))
        if not (chat := read_chat(row)):
            return
        sizes = [picture_sides(picture, row) for picture in pictures_of(chat)]
        self._unsized_rows += None in sizes or bool(videos_of(chat))
        seen = (qwen_resize(sides, QWEN_MOST_PIXELS["qwen-vl-utils"]) for sides in sizes if sides)
        pictures = sum(math.prod(sides) // QWEN_CELL_PIXELS**2 for sides in seen)
        total = (
            pictures
            + len(sizes) * _TOKENS_ROUND_A_PICTURE
            + text_tokens(text_of(chat))
            + _TOKENS_OF_A_TEMPLATE
        )
        if total > self._prompt:
            self._prompt, self._pictures = total, pictures

    def to_dict(self) -> dict[str, int]:
        return {
            "longest_prompt": self._prompt,
            "pictures_in_longest_prompt": self._pictures,
            "longest_answer": self._answer,
            "prompt_limit": _limit(self._prompt, _PROMPT_MARGIN),
            "completion_limit": _limit(self._answer, _ANSWER_MARGIN),
            "rows_with_unsized_media": self._unsized_rows,
        }

    def __str__(self) -> str:
        """Empty if the rows have neither prompts nor answers."""
        lines, tokens = [], self.to_dict()
        if self._prompt:
            lines.append(
                f"The longest prompt is about {self._prompt:,} Qwen2.5-VL tokens, {self._pictures:,} of them "
                f"pictures: set the prompt limit to {tokens['prompt_limit']:,} or more."
            )
        if self._unsized_rows:
            lines.append(
                f"That leaves out the videos and the missing pictures of {self._unsized_rows:,} rows."
            )
        if self._answer:
            lines.append(
                f"The longest perfect answer is about {self._answer:,} tokens: set the completion limit to "
                f"{tokens['completion_limit']:,}, plus what reasoning needs."
            )
        return "\n".join(lines)


def _limit(tokens: int, margin: float) -> int:
    return math.ceil(tokens * margin / _STEP) * _STEP
