"""Trainers hand over one sample for each rollout. This finds the groups, so that a row travels only once.

Rollouts with equal samples are one group, unless their prompts differ and are needed: by a recording, which
also wants the pictures and the step, or by a judge or a plug-in.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from trackscore import Client, Score
from trackscore._base_client import BaseClient, Self
from trackscore._rows import InvalidRowError, Sample, values
from trackscore._rows.prompts import prompt_text
from trackscore._rows.reasoning import opens_reasoning, with_facts
from trackscore._rows.samples import ReadColumns
from trackscore._rows.stored import BULKY_COLUMNS, PROMPT_COLUMNS, stored_json
from trackscore._rows.values import Fields
from trackscore.integrations._adapter import log_masked
from trackscore.integrations._known_rows import identity
from trackscore.integrations._unfinished import OpeningPrompts, row_key

Rollout = TypeVar("Rollout")

# A sample with one of these fields belongs to a single prompt.
_OWN_TO_ONE_PROMPT = ("source_id", "uuid", "objects")


def _samples_in(columns: Mapping[str, Any], count: int) -> list[Fields]:
    """A batch's samples. Its prompts and media, and the arguments that are no lists, are left out."""
    lists = {
        name: column
        for name, column in columns.items()
        if name not in BULKY_COLUMNS and isinstance(values.plain(column), list | tuple)
    }
    for name, column in lists.items():
        if len(column) != count:
            raise ValueError(f"{name} has {len(column)} values for {count} completions")
    return [{name: column[index] for name, column in lists.items()} for index in range(count)]


def score_columns(
    client: Client, columns: Mapping[str, Any], texts: Sequence[str], openings: OpeningPrompts | None = None
) -> list[Score]:
    """`score_batch`, for a trainer that passes a list for each column of its dataset."""
    count = len(texts)
    samples, asked = _samples_in(columns, count), columns.get("prompt")
    if not (isinstance(asked, list | tuple) and len(asked) == count):
        asked = [None] * count
    # A prompt that is text is the one that the model saw. A chat has yet to go through the template.
    if openings and not all(isinstance(prompt, str) for prompt in asked):
        texts = openings.marked(texts, lambda index: row_key(samples[index], asked[index]))
    texts = [
        with_facts(text, prompt_opens_reasoning=True) if opens_reasoning(prompt) else text
        for text, prompt in zip(texts, asked, strict=True)
    ]
    prompts = {
        name: column
        for name in PROMPT_COLUMNS
        if isinstance(column := columns.get(name), list | tuple) and len(column) == count
    }
    if (step := step_in(columns)) is not None:
        # The trainer's processes may each have a part of a group.
        record_in_parts(client)
        if client._recorder:
            client._recorder.reach(step)
    return score_batch(client, samples, texts, prompts, step)


def score_batch(
    client: Client,
    samples: Sequence[Fields],
    texts: Sequence[str],
    prompts: Mapping[str, Sequence[Any]] | None = None,
    step: int | None = None,
) -> list[Score]:
    """The score of each completion against the sample at its place. A masked row is logged.

    `prompts` are the columns that hold the prompts and their media.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, sample in enumerate(samples):
        groups.setdefault(identity(sample), []).append(index)
    sent: list[list[int]] = []

    def prompt_of(index: int) -> Fields:
        return {name: column[index] for name, column in (prompts or {}).items()}

    def pairs() -> Iterator[tuple[Fields, list[str]]]:
        for equal in groups.values():
            for row, indices in by_prompt(client, samples[equal[0]], equal, prompt_of):
                sent.append(indices)
                yield row, [texts[index] for index in indices]

    scores: dict[int, Score] = {}
    for number, group in enumerate(client.score_groups(pairs(), step=step)):
        scores.update(zip(sent[number], group, strict=True))
        if group[0].error is not None:
            log_masked(group[0].error, len(group))
    return [scores[index] for index in range(len(samples))]


def by_prompt(
    client: BaseClient,
    columns: Fields,
    rollouts: list[Rollout],
    prompt_of: Callable[[Rollout], Fields],
) -> list[tuple[Fields, list[Rollout]]]:
    """The groups among the rollouts of one sample. Each row has its prompt, if that is needed."""
    if not (first := prompt_of(rollouts[0])):
        return [(columns, rollouts)]
    try:
        sample = client._encoder.read(columns)
        is_scored_by = client._encoder.needs_prompt(sample)
    except InvalidRowError:
        sample, is_scored_by = None, False
    is_recorded = client._recorder is not None
    if not (is_scored_by or is_recorded):
        # Columns that came already read also hold their message, which new ones would not.
        if sample and type(columns) is not ReadColumns:
            columns = ReadColumns(columns, sample)
        return [(columns, rollouts)]
    groups: dict[Hashable, list[Rollout]] = {None: rollouts}
    if is_scored_by or _prompt_key(columns, first) is not None:
        groups = {}
        for rollout in rollouts:
            prompt = prompt_of(rollout)
            key = is_scored_by and ascii(prompt_text(prompt)), is_recorded and _prompt_key(columns, prompt)
            groups.setdefault(key, []).append(rollout)

    def row(prompt: Fields) -> Fields:
        # Reading a row again would take as long as scoring several of its rollouts.
        known = sample and Sample(sample.verifier, {**prompt, **sample.fields})
        return ReadColumns({**columns, **prompt}, known) if known else {**columns, **prompt}

    return [(row(prompt_of(group[0])), group) for group in groups.values()]


def record_in_parts(client: Self) -> Self:
    """For a trainer that splits a group among calls, so that readers of the recording join the parts."""
    if client._recorder:
        client._recorder.partial = True
    return client


def _prompt_key(sample: Fields, prompt: Fields) -> Hashable:
    """Tells apart prompts that have the same sample, as two questions with the gold answer "B" do.

    Reading a prompt with its pictures takes long, so it is skipped for a sample that can have only one.
    """
    truth = sample.get("ground_truth")
    for name in _OWN_TO_ONE_PROMPT:
        if sample.get(name) is not None or (isinstance(truth, str) and f'"{name}":' in truth):
            return None
    try:
        return stored_json(prompt)
    except (ValueError, RecursionError):
        # The recorder meets the same fault, and warns of it.
        return None


def step_in(columns: Mapping[str, Any]) -> int | None:
    """TRL and ms-swift pass the state of transformers' `Trainer`."""
    step = getattr(columns.get("trainer_state"), "global_step", None)
    return step if isinstance(step, int) else None
