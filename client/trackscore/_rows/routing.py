"""Which verifier a row belongs to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.judged import fill_caption, fill_judge, has_caption_questions
from trackscore._rows.parts import fill_parts, has_parts
from trackscore._rows.text import fill_math, fill_mcqa, fill_numeric, fill_string_match
from trackscore._rows.values import Fields
from trackscore._rows.video import fill_temporal, fill_tracks


@dataclass(frozen=True)
class Route:
    fill: Callable[[Any, Fields], None]
    """Writes a row into the verifier's message."""
    aliases: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    data_sources: tuple[str, ...] = ()
    identifying_field: str | None = None
    """A field that marks a row as this verifier's, when nothing else routes it."""
    waits: bool = False
    """Whether its scores wait for another service."""


# The verifiers that have a message of their own, by its field's name in `Group.row`.
# Any other name is sent in the generic message, for the server to look up.
ROUTES = {
    "tracks": Route(
        fill_tracks,
        aliases=("sav_tracks",),
        agents=("sav_pt_tracks_agent", "sav_box_tracks_agent", "sav_ref_tracks_agent"),
        identifying_field="objects",
    ),
    "temporal": Route(fill_temporal, agents=("temporal_agent",), identifying_field="spans"),
    "mcqa": Route(fill_mcqa, aliases=("multiple-choice", "multiple_choice"), agents=("mcqa_simple_agent",)),
    "math": Route(
        fill_math,
        data_sources=("DigitalLearningGmbH/MATH-lighteval", "lighteval/MATH", "HuggingFaceH4/MATH-500"),
    ),
    "numeric": Route(
        fill_numeric,
        aliases=("math_with_judge", "math-with-judge", "mathruler"),
        agents=("math_with_judge_simple_agent",),
    ),
    "string_match": Route(
        fill_string_match, aliases=("string-match",), agents=("string_match_simple_agent",)
    ),
    "parts": Route(fill_parts, agents=("parts_agent",)),
    "judge": Route(
        fill_judge,
        aliases=("equivalence_llm_judge",),
        agents=("equivalence_llm_judge_simple_agent",),
        waits=True,
    ),
    "caption": Route(fill_caption, agents=("caption_agent",), waits=True),
}
BUILT_IN = {alias: name for name, route in ROUTES.items() for alias in (name, *route.aliases)}
"""The verifier that each built-in name or alias stands for."""
RESERVED = frozenset(
    {"tracks", "sav_tracks", "temporal", "mcqa", "math", "numeric", "math_with_judge", "parts"}
)
"""The names that no plug-in can have. Any other built-in name gives way to a plug-in that has it."""
_BY_FIELD = {route.identifying_field: name for name, route in ROUTES.items() if route.identifying_field}

# verl's other sets of sums, besides those that start with "aime".
_NUMINA_PARTS = ("aops_forum", "synthetic_math", "amc_aime", "synthetic_amc", "cn_k12", "olympiads")
_VERL_SUMS = frozenset(
    {"openai/gsm8k", "math", "math_dapo", "math_dapo_reasoning", "hiyouga/geometry3k"}
    | {f"numina_{part}" for part in _NUMINA_PARTS}
)


class Router:
    """Routes by the built-in names and by further ones, each mapped to a verifier's name.

    `last_resort` is the verifier for the rows that nothing else routes.
    """

    def __init__(
        self,
        *,
        agents: Mapping[str, str] | None = None,
        data_sources: Mapping[str, str] | None = None,
        last_resort: str | None = None,
    ) -> None:
        self.last_resort = None if last_resort is None else _named(last_resort, "the verifier")
        self._agents = {agent: name for name, route in ROUTES.items() for agent in route.agents}
        self._sources = {source: name for name, route in ROUTES.items() for source in route.data_sources}
        for table, more in ((self._agents, agents), (self._sources, data_sources)):
            for key, verifier in (more or {}).items():
                table[key] = _named(verifier, f"the verifier for {key!r}")

    def find(self, row: Fields) -> str | None:
        """A verifier's name or alias, as it was asked for."""
        return self._asked_for(row) or _by_own_field(row) or self.last_resort or _by_guess(row)

    def name(self, row: Fields) -> str:
        if name := self.find(row):
            return name
        raise InvalidRowError(
            f"no verifier fits the row: it has no {', '.join(['verifier', *_BY_FIELD])} or parts field, "
            f"and neither its agent_ref.name ({_agent(row)!r:.80}) "
            f"nor its data_source ({values.get(row, 'data_source')!r:.80}) is known"
        )

    def is_verl_sum(self, row: Fields) -> bool:
        """Whether it is routed as one of the sets whose prompts may ask for `####` or `Answer:`."""
        return _is_from_verl_sums(row) and not (
            self._asked_for(row) or _by_own_field(row) or self.last_resort
        )

    def two_kinds(self, row: Fields) -> str | None:
        """What to say of a row that names no verifier and fits several."""
        kinds = {name: field for field, name in _BY_FIELD.items() if values.get(row, field) is not None}
        if has_parts(row):
            kinds["parts"] = "parts"
        if kinds and _has_choices(row):
            kinds["mcqa"] = "options and a gold answer"
        if len(kinds) < 2 or self._asked_for(row):
            return None
        fits = " and ".join(f"{name} (it has {fields})" for name, fields in kinds.items())
        return f'the row fits {fits}: say which to score, as in "verifier": "{next(iter(kinds))}"'

    def _asked_for(self, row: Fields) -> str | None:
        if (verifier := values.get(row, "verifier")) is not None:
            return _named(verifier, "verifier")
        for table, key in ((self._agents, _agent(row)), (self._sources, values.get(row, "data_source"))):
            if isinstance(key, str) and key in table:
                return table[key]
        return None


def verifier_called(name: str) -> str:
    """The built-in verifier of that name or alias, else the name. NeMo-RL ignores case and spaces."""
    return BUILT_IN.get(name) or BUILT_IN.get(name.strip().lower(), name)


def may_wait(verifier: str) -> bool:
    """Nobody but its author knows what a plug-in does."""
    return verifier not in ROUTES or ROUTES[verifier].waits


def _by_own_field(row: Fields) -> str | None:
    fitting = (name for field, name in _BY_FIELD.items() if values.get(row, field) is not None)
    return next(fitting, None) or ("parts" if has_parts(row) else None)


def _by_guess(row: Fields) -> str | None:
    if _is_from_verl_sums(row):
        return "math"
    if values.get(row, "extraction_mode") is not None:
        return "string_match"
    if _has_choices(row):
        return "mcqa"
    if has_caption_questions(row):
        return "caption"
    # So that the error says what is wrong with them.
    return None if values.get(row, "parts") is None else "parts"


def _is_from_verl_sums(row: Fields) -> bool:
    source = row.get("data_source")
    return isinstance(source, str) and (source in _VERL_SUMS or source.startswith("aime"))


def _has_choices(row: Fields) -> bool:
    options = values.plain(values.get(row, "options"))
    return bool(options) and values.get(row, "expected_answer") is not None


def _agent(row: Fields) -> Any:
    agent_ref = row.get("agent_ref")
    return agent_ref.get("name") if isinstance(agent_ref, Mapping) else None


def _named(verifier: Any, field: str) -> str:
    if not (isinstance(verifier, str) and verifier):
        raise values.mistyped(field, f"one of {', '.join(BUILT_IN)}, or a plug-in's name", verifier)
    return values.sendable(str(verifier))
