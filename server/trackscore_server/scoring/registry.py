"""The one list of the verifiers that a server has: those built in, and its plug-ins."""

import pkgutil
from contextlib import closing
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

import msgspec

from trackscore._rows.routing import BUILT_IN, RESERVED
from trackscore_server import verifiers
from trackscore_server.plugin import ENTRY_POINT_GROUP
from trackscore_server.sandbox.process import SandboxError
from trackscore_server.verifiers.base import REGISTERED, Verifier
from trackscore_server.verifiers.plugins.verifier import PluginVerifier
from trackscore_server.verifiers.rows import ValidRow
from trackscore_server.verifiers.settings import PluginSettings, ScoringSettings


class BrokenPlugin(Exception):
    """The message names the plug-in and the cause."""


@cache
def built_in_verifiers() -> dict[str, type[Verifier]]:
    """By the name that rows use. Each registers itself as its module is imported."""
    for module in pkgutil.iter_modules(verifiers.__path__, f"{verifiers.__name__}."):
        import_module(f"{module.name}.verifier" if module.ispkg else module.name)
    return REGISTERED


def row_class(verifier: str) -> type[ValidRow]:
    """A plug-in's rows get the plain one."""
    return built_in_verifiers().get(verifier, Verifier).ROW


def row_classes() -> list[type[ValidRow]]:
    return list(dict.fromkeys(map(row_class, {**BUILT_IN, **built_in_verifiers()})))


def make_verifiers(settings: ScoringSettings) -> dict[str, Verifier]:
    """The built-in ones. Two names with one class share an instance, and so its processes."""
    classes = built_in_verifiers()
    made = {make: make(settings) for make in dict.fromkeys(classes.values())}
    return {name: made[make] for name, make in classes.items()}


def make_plugins(settings: ScoringSettings) -> dict[str, Verifier]:
    return {name: PluginVerifier(name, plugin, settings) for name, plugin in _plugins(settings).items()}


def verifier_names(settings: ScoringSettings) -> list[str]:
    """Every name that a row may give, aliases included."""
    return [*{**BUILT_IN, **built_in_verifiers(), **_plugins(settings)}]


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
        with closing(PluginVerifier(name, plugins[name], settings)) as verifier:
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
