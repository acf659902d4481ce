"""Which verifier a row belongs to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.temporal import fill_temporal
from trackscore._rows.text import fill_math, fill_mcqa, fill_numeric
from trackscore._rows.tracks import fill_tracks
from trackscore._rows.values import Fields


@dataclass(frozen=True)
class Route:
    fill: Callable[[Any, Fields], None]
    """Writes a row into the verifier's message."""
    aliases: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    data_sources: tuple[str, ...] = ()
    telltale: str | None = None
    """A field that marks a row as this verifier's, when nothing else routes it."""


# The verifiers that have a message of their own, by its field's name in `Group.row`.
# Any other name is sent in the generic message, for the server to look up.
ROUTES = {
    "tracks": Route(
        fill_tracks,
        aliases=("sav_tracks",),
        agents=("sav_pt_tracks_agent", "sav_box_tracks_agent", "sav_ref_tracks_agent"),
        telltale="objects",
    ),
    "temporal": Route(fill_temporal, agents=("temporal_agent",), telltale="spans"),
    "mcqa": Route(fill_mcqa, agents=("mcqa_simple_agent",)),
    "math": Route(
        fill_math,
        data_sources=("DigitalLearningGmbH/MATH-lighteval", "lighteval/MATH", "HuggingFaceH4/MATH-500"),
    ),
    "numeric": Route(fill_numeric, aliases=("math_with_judge",), agents=("math_with_judge_simple_agent",)),
}
BUILT_IN = {alias: name for name, route in ROUTES.items() for alias in (name, *route.aliases)}
"""The verifier that each built-in name or alias stands for."""
_TELLTALES = {route.telltale: name for name, route in ROUTES.items() if route.telltale}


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
        if (verifier := values.get(row, "verifier")) is not None:
            return _named(verifier, "verifier")
        for table, key in ((self._agents, _agent(row)), (self._sources, values.get(row, "data_source"))):
            if isinstance(key, str) and key in table:
                return table[key]
        return next(
            (name for field, name in _TELLTALES.items() if values.get(row, field) is not None),
            self.last_resort,
        )

    def verifier(self, row: Fields) -> str:
        if verifier := self.find(row):
            return verifier
        raise InvalidRowError(
            f"no verifier fits the row: it has no {' or '.join(['verifier', *_TELLTALES])} field, "
            f"and neither its agent_ref.name ({_agent(row)!r:.80}) "
            f"nor its data_source ({values.get(row, 'data_source')!r:.80}) is known"
        )


def _agent(row: Fields) -> Any:
    agent_ref = row.get("agent_ref")
    return agent_ref.get("name") if isinstance(agent_ref, Mapping) else None


def _named(verifier: Any, field: str) -> str:
    if not (isinstance(verifier, str) and verifier):
        raise values.mistyped(field, f"one of {', '.join(BUILT_IN)}, or a plug-in's name", verifier)
    return BUILT_IN.get(verifier) or values.sendable(str(verifier))
