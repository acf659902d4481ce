"""The direction of imports, as docs/architecture.md gives it."""

import ast

import pytest

from tests.support.shared import ROOT

# Each part of the server may import only those on the lines before its own.
LAYERS = [
    ["lifeline", "extras", "terminal", "plugin", "metrics"],
    ["sandbox", "files"],
    ["verifiers"],
    ["scoring"],
    ["config", "rows"],
    ["service", "runs", "build", "demo"],
    ["audit", "report", "diagnose", "ray"],
    ["view"],
    ["cli"],
    ["__main__"],
]
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}
SHARED = ("trackscore.v1", "trackscore._rows", "trackscore._protocol")
# These are users of the service, and so may have a client as well.
TOOLS = {"runs", "build", "demo", "audit", "report", "diagnose", "ray", "view", "cli"}


def imports(folder):
    """Each file's path within the folder, with each module that it imports."""
    for path in sorted(folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(folder), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f".{alias.name}" for alias in node.names if node.module == "trackscore_server"]
                yield from ((path.relative_to(folder), node.module + name) for name in names or [""])


def is_allowed(part, module):
    package, _, rest = module.partition(".")
    if package == "trackscore":
        return module.startswith(SHARED) or (not rest and part in TOOLS)
    if package == "trackscore_server":
        other = rest.partition(".")[0]
        return other == part or RANKS[other] < RANKS[part]
    return not package.startswith("grpc") or part in ("service", "cli")


def test_the_server_imports_downwards_and_only_the_shared_parts_of_the_client():
    found = list(imports(ROOT / "server/trackscore_server"))
    assert len(found) > 500
    assert [item for item in found if not is_allowed(item[0].parts[0].removesuffix(".py"), item[1])] == []


@pytest.mark.parametrize(
    ("part", "module"),
    [
        ("service", "trackscore._transport.stream"),
        ("service", "trackscore"),
        ("cli", "trackscore._score"),
        ("verifiers", "trackscore_server.scoring.scorer"),
        ("audit", "trackscore_server.report.page"),
        ("verifiers", "grpc"),
    ],
)
def test_a_wrong_import_would_be_found(part, module):
    assert not is_allowed(part, module)


def test_the_client_imports_no_server_and_its_shared_parts_import_no_client():
    for path, module in imports(ROOT / "client/trackscore"):
        assert not module.startswith("trackscore_server"), path
        if f"trackscore.{path.parts[0]}" in SHARED and module.partition(".")[0] == "trackscore":
            assert module.startswith((*SHARED, "trackscore._errors")), (path, module)
