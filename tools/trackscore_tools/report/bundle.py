"""The styles and scripts of `report` and `view`, and the policy that lets a browser run only those."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from string import Template

from trackscore_tools.terminal import printable

_SHARED_SCRIPTS = ("elements.js", "frames.js", "spans.js", "cards.js", "enlarge.js")


def make_page(package: str, name: str, scripts: list[str], *, title: str, allow: str, **parts: str) -> str:
    """From NAME.html, NAME.css and `scripts` in a package's assets. `parts` are HTML already."""
    style = _read(__package__, "cards.css") + _read(package, f"{name}.css")
    script = "".join(
        [*(_read(__package__, s) for s in _SHARED_SCRIPTS), *(_read(package, s) for s in scripts)]
    )
    # Should any text ever get through as markup, the browser still runs nothing else and loads nothing.
    policy = (
        f"default-src 'none'; {allow}; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return Template(_read(package, f"{name}.html")).substitute(
        title=escape(printable(title)), policy=policy, style=style, script=script, **parts
    )


def _read(package: str, name: str) -> str:
    return (files(package) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
