"""Loads and calls a plug-in's function. Only a sandbox process imports this: no worker runs users' code."""

import importlib.util
import json
import math
import pkgutil
import reprlib
import sys
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

Verdict = tuple[float, bool, dict[str, float]]
"""The reward, whether the format was right, and the figures."""

# Not typed as `Plugin`, whose module would bring gRPC into every sandbox process.
_function: Callable[[dict[str, Any], str], Any]


def prepare(reference: str) -> None:
    """`reference` is `FILE.py:name` or `package.module:name`."""
    global _function
    place, _, name = reference.rpartition(":")
    if place.endswith(".py"):
        place = _import_file(Path(place))
    _function = pkgutil.resolve_name(f"{place}:{name}")
    if not callable(_function):
        raise TypeError(f"{name} is not a function")


def is_loaded() -> bool:
    return callable(_function)


def score(fields_json: str, completion: str) -> Verdict | str:
    """The verdict, or what the plug-in did wrong."""
    try:
        # Parsed anew, so that a function which changes its row cannot affect the next completion.
        result = _function(json.loads(fields_json), completion)
        if isinstance(result, Awaitable):
            result = _event_loop().run_until_complete(result)
    except MemoryError:
        raise
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"raised {type(error).__name__}: {error!s:.200} ({Path(frame.filename).name}:{frame.lineno})"

    named = dict(result) if isinstance(result, Mapping) else {"reward": result}
    reward = _number(named.pop("reward", None))
    if reward is None or not 0 <= reward <= 1:
        return f"returned {reprlib.repr(result)}, which has no reward from 0 to 1"
    figures = {str(name): n for name, value in named.items() if (n := _number(value)) is not None}
    if wrong := next((name for name, number in figures.items() if not math.isfinite(number)), None):
        return f"returned the figure {wrong!r:.80}, which is not finite"
    return reward, bool(figures.pop("format_ok", True)), figures


@cache
def _event_loop() -> Any:
    """One for all calls, so that an `async` function can keep its connections between them."""
    # Imported late, since it would double the time that a process takes to start.
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


def _number(value: Any) -> float | None:
    """numpy's and torch's scalars count, and a text of digits does not."""
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _import_file(path: Path) -> str:
    """Gives the module's name. That is not the file's, which could be `math.py`."""
    spec = importlib.util.spec_from_file_location("trackscore_plugin", path)
    assert spec and spec.loader
    # Last, so that it can import the files beside it and yet shadow nothing.
    sys.path.append(str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return spec.name
