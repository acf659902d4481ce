"""Calls math-verify. Only a sandbox process imports this: sympy is large, and can hang.

The library's own timeouts are off. They count time on the clock, so a loaded machine would trip them; they
cannot interrupt C code; and they pass for a wrong answer. `cpu_limit` takes their place.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, wraps
from importlib import import_module
from itertools import product
from typing import Any

from math_verify import ExprExtractionConfig, LatexExtractionConfig, parse, verify
from sympy import Expr, Float, Rational
from sympy.core.random import seed

from trackscore_server.sandbox.limits import cpu_limit, has_neared_memory_limit

# Where the library does its heavy work, by the names under which it calls it.
_HEAVY_CALLS = (
    ("parser", "latex2sympy"),
    ("parser", "parse_expr"),
    ("grader", "simplify"),
    ("grader", "solve"),
)

_GOLD_TARGETS = (LatexExtractionConfig(),)
_COMPLETION_TARGETS = (ExprExtractionConfig(), LatexExtractionConfig())
# For the decimals inside tuples and expressions, which the library would round to six places.
_DECIMAL_PLACES = 14


class _Escape(BaseException):
    """Carries a `MemoryError` past the library, which would catch it and call a right answer wrong."""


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


def same_value(gold: str, answer: str, scale: Fraction, tolerance: Fraction, step_seconds: float) -> bool:
    """Whether `answer` times `scale` is the gold. Two constants may differ by `tolerance`."""
    with cpu_limit(step_seconds), memory_errors_raised():
        one, other = _formula(gold), _formula(answer)
    if one is None or other is None:
        return False
    seed(0)
    with cpu_limit(step_seconds), memory_errors_raised():
        if _is_constant(one) and _is_constant(other):
            difference = _exact(one) - _exact(other) * Rational(scale)
            distance = abs(difference.evalf(30))
            if tolerance:
                return bool(distance <= Rational(tolerance))
            # To prove that it is 0 takes long, and is needed only if its digits leave that open.
            return bool((distance < 1e-20 or not distance.is_comparable) and difference.equals(0))
        return scale == 1 and bool(
            verify(one, other, float_rounding=_DECIMAL_PLACES, timeout_seconds=None, raise_on_error=True)
        )


@lru_cache(maxsize=64)
def _formula(text: str) -> Any:
    """None if it does not parse whole."""
    found = parse(
        f"\\boxed{{{text}}}",
        _FORMULA_TARGETS,
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
        raise_on_error=True,
    )
    return found[0] if found else None


def _is_constant(formula: Any) -> bool:
    return isinstance(formula, Expr) and bool(formula.is_number and formula.is_finite)


def _exact(constant: Any) -> Any:
    return constant.xreplace({decimal: Rational(str(decimal)) for decimal in constant.atoms(Float)}).doit()


def gold_parses(gold: str, step_seconds: float) -> bool:
    """This and `compare` are for the original rewards."""
    return any(not isinstance(item, str) or item.strip() for item in _read_gold(gold, step_seconds)[0])


def compare(gold: str, completion: str, step_seconds: float) -> tuple[bool, str | None] | None:
    """Whether the completion is right, and its answer as read; None if it holds no expression."""
    golds, gold_texts = _read_gold(gold, step_seconds)
    with cpu_limit(step_seconds), memory_errors_raised():
        answers = _parse(completion, _COMPLETION_TARGETS)
    if not answers:
        return None
    # sympy deduces facts in random order. Unseeded, `10.18\infty` now and then passes for `10.18`.
    seed(0)
    with cpu_limit(step_seconds), memory_errors_raised():
        # A parse ends with the text that it was made from. Equal texts settle the matter, whatever would
        # become of comparing the expressions, so they go first.
        right = any(
            verify(gold=one, target=other, timeout_seconds=None, raise_on_error=True)
            for one, other in product(reversed(golds), reversed(answers))
        )
        texts = _printed(answers)
    matching = [text for text in texts if text.strip() and text.strip() in gold_texts]
    return right, next(iter(matching or texts), None)


@lru_cache(maxsize=64)
def _read_gold(gold: str, seconds: float) -> tuple[list[Any], list[str]]:
    with cpu_limit(seconds), memory_errors_raised():
        golds = _parse(f"\\boxed{{{gold}}}", _GOLD_TARGETS)
        return golds, [text.strip() for text in _printed(golds)]


def _parse(text: str, targets: tuple[Any, ...]) -> list[Any]:
    return list(parse(text, targets, parsing_timeout=None, raise_on_error=True))


def _printed(items: list[Any]) -> list[str]:
    """Nothing, if one cannot be printed, as with an integer of 5,000 digits. It can still be right."""
    try:
        return [str(item) for item in items]
    except MemoryError:
        raise
    except Exception:
        return []


def _check_library() -> None:
    """The library swallows its parser's exceptions, so a broken install would only give wrong rewards.

    This also builds the parser's tables, on no completion's time.
    """
    for gold, completion in (("\\frac{1}{4}", "\\boxed{0.25}"), ("\\sqrt{4} x", "\\boxed{x + x}")):
        verdict = compare(gold, completion, 60)
        if not (verdict and verdict[0]):
            raise RuntimeError(f"math-verify does not accept {completion} for {gold}; reinstall it")


# It warns that its timeouts are off.
logging.getLogger("math_verify").setLevel(logging.ERROR)
_check_library()
watch_library()
# Units are off by now, and the library would take the m of 2m for one.
_KEEPING_UNITS = replace(LatexExtractionConfig().normalization_config, units=False)
_FORMULA_TARGETS = (LatexExtractionConfig(normalization_config=_KEEPING_UNITS),)
