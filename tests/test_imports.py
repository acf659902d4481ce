"""The direction of imports, as docs/internals/architecture.md gives it."""

import ast

import pytest

from tests.support.shared import ROOT

# Each part of a package may import only those on the lines before its own.
LAYERS = {
    "server": [
        ["extras", "plugin", "arrays", "answers"],
        ["metrics"],
        ["sandbox"],
        ["verifiers"],
        ["scoring"],
        ["config"],
        ["service"],
        ["ray"],
    ],
    "tools": [
        ["terminal", "files"],
        ["rows"],
        ["pictures"],
        ["runs", "datasets", "demo"],
        ["asking", "audit", "report", "diagnose"],
        ["view"],
        ["cli"],
        ["__main__"],
    ],
}
RANKS = {
    top: {part: rank for rank, parts in enumerate(layers) for part in parts} for top, layers in LAYERS.items()
}
OWN_PACKAGES = ("trackscore_server", "trackscore_tools")
SHARED = ("trackscore.v1", "trackscore._rows", "trackscore._protocol")


def imports(folder):
    """Each file's path within the folder, with each module that it imports."""
    for path in sorted(folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(folder), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f".{alias.name}" for alias in node.names if node.module in OWN_PACKAGES]
                yield from ((path.relative_to(folder), node.module + name) for name in names or [""])


def is_allowed(top, part, module):
    package, _, rest = module.partition(".")
    if package == "trackscore":
        # The tools are users of the service, and so may have a client as well.
        return module.startswith(SHARED) or (not rest and (top == "tools" or part == "ray"))
    if package == f"trackscore_{top}":
        other = rest.partition(".")[0]
        return other == part or RANKS[top][other] < RANKS[top][part]
    return package != "trackscore_tools" and (not package.startswith("grpc") or part in ("service", "cli"))


@pytest.mark.parametrize("top", LAYERS)
def test_imports_go_downwards_and_only_to_the_shared_parts_of_the_client(top):
    found = list(imports(ROOT / top / f"trackscore_{top}"))
    assert len(found) > 200
    assert [
        item for item in found if not is_allowed(top, item[0].parts[0].removesuffix(".py"), item[1])
    ] == []


@pytest.mark.parametrize(
    ("top", "part", "module"),
    [
        ("server", "service", "trackscore._transport.stream"),
        ("server", "service", "trackscore"),
        ("server", "service", "trackscore_tools.terminal"),
        ("server", "verifiers", "trackscore_server.scoring.scorer"),
        ("server", "verifiers", "grpc"),
        ("tools", "cli", "trackscore._score"),
        ("tools", "audit", "trackscore_tools.report.page"),
    ],
)
def test_a_wrong_import_would_be_found(top, part, module):
    assert not is_allowed(top, part, module)


def test_the_client_imports_no_server_and_its_shared_parts_import_no_client():
    for path, module in imports(ROOT / "client/trackscore"):
        assert not module.startswith(OWN_PACKAGES), path
        if f"trackscore.{path.parts[0]}" in SHARED and module.partition(".")[0] == "trackscore":
            assert module.startswith((*SHARED, "trackscore._errors")), (path, module)
