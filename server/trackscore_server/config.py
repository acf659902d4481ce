"""The server's one configuration, from a TOML file, then the environment, then flags."""

import difflib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from trackscore._protocol.targets import DEFAULT_HOST, DEFAULT_PORT
from trackscore_server.verifiers.settings import Count, PluginSettings, ScoringSettings, Seconds, Section

# Not plain TRACKSCORE_: Kubernetes sets TRACKSCORE_PORT for a Service of that name.
ENVIRONMENT_PREFIX = "TRACKSCORE_SERVER_"
# What Kubernetes sets in each pod for a Service such as `trackscore-server` or `trackscore-server-metrics`.
_KUBERNETES_OWN = re.compile(
    r"\w+_(SERVICE_(HOST|PORT\w*)=.*|PORT_\d+_(TCP|UDP|SCTP)\w*=.*|PORT=(tcp|udp|sctp)://.*)"
)
_ANY_PLUGIN = "plugins.NAME."
_PLUGIN_TABLE = re.compile(r"^plugins\..+\.(?=[^.]*$)")
Port = Annotated[int, msgspec.Meta(ge=0, le=65_535)]


class ConfigError(Exception):
    """The message names the key and where it was set."""


class TlsSettings(Section, frozen=True):
    cert_file: str | None = None
    key_file: str | None = None
    client_ca_file: str | None = None

    def __post_init__(self) -> None:
        if (self.key_file or self.cert_file or self.client_ca_file) and not (
            self.key_file and self.cert_file
        ):
            raise ValueError("TLS needs both cert_file and key_file")


class Config(ScoringSettings, frozen=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = DEFAULT_HOST
    port: Port = DEFAULT_PORT
    workers: Count | None = None
    metrics_port: Port | None = None
    drain_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 1.0
    grace_seconds: Seconds = 25.0
    token_file: str | None = None
    tls: TlsSettings = TlsSettings()


def _keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in msgspec.structs.fields(section):
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{field.name}.")
        elif field.name == "plugins":
            yield from _keys(PluginSettings, _ANY_PLUGIN)
        else:
            yield prefix + field.name, field.type


KEYS: dict[str, Any] = dict(_keys(Config))
"""The type of each key, by its dotted name."""
_VARIABLES = {
    ENVIRONMENT_PREFIX + key.replace(".", "_").upper(): key for key in KEYS if not key.startswith(_ANY_PLUGIN)
}


def load_config(
    path: str | os.PathLike[str] | None = None,
    *,
    environment: Mapping[str, str] | None = None,
    flags: Mapping[str, object] | None = None,
) -> Config:
    """`flags` are by dotted key, as typed values or as text. Raises `ConfigError`."""
    values: dict[str, object] = {}
    if path is not None:
        for key, value in _read_file(Path(path)):
            _check_known(key, KEYS, source=str(path))
            value = _convert(key, value, source=str(path), from_text=False)
            values[key] = _from_folder(Path(path).parent, key, value)
    for name, text in (environment or {}).items():
        if name.startswith(ENVIRONMENT_PREFIX) and text and not _KUBERNETES_OWN.fullmatch(f"{name}={text}"):
            _check_known(name, _VARIABLES, source="the environment")
            values[_VARIABLES[name]] = _convert(_VARIABLES[name], text, source=name, from_text=True)
    for key, value in (flags or {}).items():
        _check_known(key, KEYS, source="the command line")
        value = _convert(key, value, source="the command line", from_text=True)
        values[key] = value if key.endswith("_file") else _from_folder(Path(), key, value)

    tables: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        table = tables
        # A plug-in's name may have dots of its own.
        for part in filter(None, section.split(".", 1)):
            table = table.setdefault(part, {})
        table[name] = value
    try:
        return msgspec.convert(tables, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`$.", "`")) from None


def load_plugins_once(config: Config) -> None:
    """Raises `ConfigError` for a configured plug-in that would not work."""
    if config.plugins:
        # The verifiers bring numpy, which a supervisor has no other use for.
        from trackscore_server.scoring.registry import BrokenPlugin, check_plugins

        try:
            check_plugins(config)
        except BrokenPlugin as error:
            raise ConfigError(error) from None


def _from_folder(folder: Path, key: str, value: object) -> object:
    """The value, with any path in it starting from `folder`."""
    if key.endswith("_file"):
        return str(folder / str(value))
    if key.endswith(".function") and str(value).rpartition(":")[0].endswith(".py"):
        return str(folder.absolute() / str(value))
    return value


def _read_file(path: Path) -> Iterator[tuple[str, object]]:
    try:
        data = path.read_bytes()
        table = msgspec.toml.decode(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, msgspec.DecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    return _flatten(table, "", source=str(path))


def _flatten(table: dict[str, Any], prefix: str, *, source: str) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif value:
            yield from _flatten(value, f"{prefix}{key}.", source=source)
        elif prefix == "plugins.":
            yield f"{prefix}{key}.function", None
        else:
            _check_known(prefix + key, dict.fromkeys(name.partition(".")[0] for name in KEYS), source=source)


def _generic(key: str) -> str:
    """As `KEYS` lists it, where every plug-in is called NAME."""
    return _PLUGIN_TABLE.sub(_ANY_PLUGIN, key)


def _check_known(key: str, known: Mapping[str, object], *, source: str) -> None:
    if _generic(key) not in known:
        # A right name in the wrong table is nearer than any misspelling.
        moved = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
        nearest = (moved or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]
        raise ConfigError(f"{source}: unknown key {key!r}; did you mean {nearest!r}?")


def split_size(text: str) -> list[str]:
    """The sides in `644x476`, `644,476` or `[644, 476]`."""
    return [side.strip() for side in re.split("[x,]", text.strip("[] "))]


def _convert(key: str, value: object, *, source: str, from_text: bool) -> object:
    if from_text and isinstance(value, str) and key.endswith("_size"):
        value = split_size(value)
    try:
        return msgspec.convert(value, KEYS[_generic(key)], strict=not from_text)
    except msgspec.ValidationError as error:
        info = msgspec.inspect.type_info(KEYS[_generic(key)])
        options = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
        choices = [
            str(v)
            for option in options
            if isinstance(option, msgspec.inspect.LiteralType)
            for v in option.values
        ]
        fault = f"choose from {', '.join(choices)}" if choices else error
        if key.endswith(".function"):
            fault = "write FILE.py:name or package.module:name"
        raise ConfigError(f"{source}: {key} cannot be {value!r}: {fault}") from None
