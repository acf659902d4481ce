"""The one list of the verifiers that a server has: those built in, and its plug-ins."""

from collections.abc import Callable
from contextlib import closing
from importlib.metadata import entry_points

import msgspec

from trackscore._rows.routing import BUILT_IN, RESERVED
from trackscore_server.plugin import ENTRY_POINT_GROUP
from trackscore_server.sandbox.process import SandboxError
from trackscore_server.verifiers.base import Verifier
from trackscore_server.verifiers.math.verifier import MathVerifier
from trackscore_server.verifiers.mcqa.verifier import McqaVerifier
from trackscore_server.verifiers.plugins.verifier import PluginVerifier
from trackscore_server.verifiers.settings import PluginSettings, ScoringSettings
from trackscore_server.verifiers.string_match import StringMatchVerifier
from trackscore_server.verifiers.temporal.verifier import TemporalVerifier
from trackscore_server.verifiers.tracks.verifier import TracksVerifier

VERIFIERS: dict[str, Callable[[ScoringSettings], Verifier]] = {
    "tracks": TracksVerifier,
    "temporal": TemporalVerifier,
    "mcqa": McqaVerifier,
    "math": MathVerifier,
    "numeric": MathVerifier,
    "string_match": StringMatchVerifier,
}
"""By the name that rows use. One that has no field of that name in `Group.row` gets a `PluginRow`."""


class BrokenPlugin(Exception):
    """The message names the plug-in and the cause."""


def make_verifiers(settings: ScoringSettings) -> dict[str, Verifier]:
    """The built-in ones. Two names with one class share an instance, and so its processes."""
    made = {make: make(settings) for make in dict.fromkeys(VERIFIERS.values())}
    return {name: made[make] for name, make in VERIFIERS.items()}


def make_plugins(settings: ScoringSettings) -> dict[str, Verifier]:
    return {name: PluginVerifier(name, plugin) for name, plugin in _plugins(settings).items()}


def verifier_names(settings: ScoringSettings) -> list[str]:
    """Every name that a row may give, aliases included."""
    return [*{**BUILT_IN, **VERIFIERS, **_plugins(settings)}]


def check_plugins(settings: ScoringSettings) -> None:
    """Loads each configured plug-in once, so that a mistake stops the start and not a run.

    Raises `BrokenPlugin`.
    """
    plugins = _plugins(settings)
    for name in settings.plugins:
        if name not in plugins:
            raise BrokenPlugin(f"plugins.{name}: that is the name of a built-in verifier; choose another")
        if not plugins[name].function:
            raise BrokenPlugin(f"plugins.{name} has no function, and no installed package offers one")
        with closing(PluginVerifier(name, plugins[name])) as verifier:
            try:
                verifier.check()
            except SandboxError as error:
                raise BrokenPlugin(f"plugins.{name}: cannot load {plugins[name].function}: {error}") from None


def _plugins(settings: ScoringSettings) -> dict[str, PluginSettings]:
    """Those of the configuration and of installed packages. None can have a reserved name."""
    plugins = dict(settings.plugins)
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if not (own := plugins.get(point.name, PluginSettings())).function:
            plugins[point.name] = msgspec.structs.replace(own, function=f"{point.module}:{point.attr}")
    return {name: own for name, own in plugins.items() if name not in RESERVED}
