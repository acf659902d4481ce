"""Which verifier a row belongs to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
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


# Keyed by the verifier's name, which is also its field's name in `Group.row`.
ROUTES = {
    "tracks": Route(
        fill_tracks,
        aliases=("sav_tracks",),
        agents=("sav_pt_tracks_agent", "sav_box_tracks_agent", "sav_ref_tracks_agent"),
    ),
    "mcqa": Route(fill_mcqa, agents=("mcqa_simple_agent",)),
    "math": Route(
        fill_math,
        data_sources=("DigitalLearningGmbH/MATH-lighteval", "lighteval/MATH", "HuggingFaceH4/MATH-500"),
    ),
    "numeric": Route(fill_numeric, aliases=("math_with_judge",), agents=("math_with_judge_simple_agent",)),
}
_VERIFIERS = {alias: name for name, route in ROUTES.items() for alias in (name, *route.aliases)}


class Router:
    """Routes by the built-in names and by further ones, each mapped to a verifier's name."""

    def __init__(
        self, *, agents: Mapping[str, str] | None = None, data_sources: Mapping[str, str] | None = None
    ) -> None:
        self._agents = {agent: name for name, route in ROUTES.items() for agent in route.agents}
        self._sources = {source: name for name, route in ROUTES.items() for source in route.data_sources}
        for table, more in ((self._agents, agents), (self._sources, data_sources)):
            for key, verifier in (more or {}).items():
                table[key] = values.as_choice(verifier, f"the verifier for {key!r}", _VERIFIERS)

    def verifier(self, row: Fields) -> str:
        if (verifier := values.get(row, "verifier")) is not None:
            return str(values.as_choice(verifier, "verifier", _VERIFIERS))
        agent_ref = row.get("agent_ref")
        agent = agent_ref.get("name") if isinstance(agent_ref, Mapping) else None
        source = values.get(row, "data_source")
        for table, key in ((self._agents, agent), (self._sources, source)):
            if isinstance(key, str) and key in table:
                return table[key]
        if values.get(row, "objects") is not None:
            return "tracks"
        raise InvalidRowError(
            "no verifier fits the row: it has no verifier or objects field, "
            f"and neither its agent_ref.name ({agent!r:.80}) nor its data_source ({source!r:.80}) is known"
        )
