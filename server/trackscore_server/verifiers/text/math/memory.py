"""math-verify catches every `Exception`, so for want of memory a right answer would pass for a wrong one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import Any

from trackscore_server.sandbox.limits import has_neared_memory_limit

# Where the library does its heavy work, by the names under which it calls it.
_HEAVY_CALLS = (
    ("parser", "latex2sympy"),
    ("parser", "parse_expr"),
    ("grader", "simplify"),
    ("grader", "solve"),
)


class _Escape(BaseException):
    """Carries a `MemoryError` past the library's handlers."""


@contextmanager
def memory_errors_raised() -> Iterator[None]:
    """Raises `MemoryError` after the block, if memory ran out in it."""
    try:
        yield
    except _Escape:
        raise MemoryError from None
    # The error may have been swallowed elsewhere, in sympy too.
    if has_neared_memory_limit():
        raise MemoryError


def _escaping(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except MemoryError:
            raise _Escape from None

    return call


def watch_library() -> None:
    for part, name in _HEAVY_CALLS:
        module = import_module(f"math_verify.{part}")
        setattr(module, name, _escaping(getattr(module, name)))
