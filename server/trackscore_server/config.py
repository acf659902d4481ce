"""The server's one configuration, from a TOML file, then the environment, then flags."""

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from trackscore._protocol.targets import DEFAULT_HOST, DEFAULT_PORT
from trackscore_server.verifiers.settings import Count, ScoringSettings, Seconds, Section

# Not plain TRACKSCORE_: Kubernetes sets TRACKSCORE_PORT for a Service of that name.
ENVIRONMENT_PREFIX = "TRACKSCORE_SERVER_"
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
        else:
            yield prefix + field.name, field.type


KEYS: dict[str, Any] = dict(_keys(Config))
"""The type of each key, by its dotted name."""
_VARIABLES = {ENVIRONMENT_PREFIX + key.replace(".", "_").upper(): key for key in KEYS}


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
            values[key] = str(Path(path).parent / str(value)) if key.endswith("_file") else value
    for name, text in (environment or {}).items():
        if name.startswith(ENVIRONMENT_PREFIX) and text:
            _check_known(name, _VARIABLES, source="the environment")
            values[_VARIABLES[name]] = _convert(_VARIABLES[name], text, source=name, from_text=True)
    for key, value in (flags or {}).items():
        _check_known(key, KEYS, source="the command line")
        values[key] = _convert(key, value, source="the command line", from_text=True)

    tables: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (tables.setdefault(section, {}) if section else tables)[name] = value
    try:
        return msgspec.convert(tables, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`$.", "`")) from None


def _read_file(path: Path) -> Iterator[tuple[str, object]]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        table = msgspec.toml.decode(text)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, msgspec.DecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    for key, value in table.items():
        if not isinstance(value, dict):
            yield key, value
        elif value:
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            _check_known(key, dict.fromkeys(name.rpartition(".")[0] for name in KEYS), source=str(path))


def _check_known(key: str, known: Mapping[str, object], *, source: str) -> None:
    if key not in known:
        # A right name in the wrong table is nearer than any misspelling.
        moved = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
        nearest = (moved or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]
        raise ConfigError(f"{source}: unknown key {key!r}; did you mean {nearest!r}?")


def _convert(key: str, value: object, *, source: str, from_text: bool) -> object:
    try:
        return msgspec.convert(value, KEYS[key], strict=not from_text)
    except msgspec.ValidationError as error:
        info = msgspec.inspect.type_info(KEYS[key])
        options = info.types if isinstance(info, msgspec.inspect.UnionType) else (info,)
        choices = [
            str(v)
            for option in options
            if isinstance(option, msgspec.inspect.LiteralType)
            for v in option.values
        ]
        fault = f"choose from {', '.join(choices)}" if choices else error
        raise ConfigError(f"{source}: {key} cannot be {value!r}: {fault}") from None
