import doctest
import importlib
import re
import subprocess
import sys

import pytest

from tests.support.servers import run_cli
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__")
    for top in ("client", "server", "tools")
    for path in sorted((ROOT / top).rglob("*.py"))
    if ">>> " in path.read_text()
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page_and_to_the_training_guide_first():
    links = re.findall(r"\]\((docs/[^)#]+\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / link for link in links} == set(ROOT.glob("docs/**/*.md"))
    assert links[0] == "docs/guides/training.md"


@pytest.mark.parametrize(
    "name",
    ["docs/reference/clients.md", "docs/internals/architecture.md", "docs/guides/monitoring.md"],
)
def test_the_python_examples_run(name, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / name).read_text(), re.S)
    assert blocks
    assert (
        subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, timeout=120).returncode == 0
    )


def test_the_guide_to_your_own_data_starts_with_an_example_that_runs(tmp_path):
    # tests/models runs the rest of it.
    block = re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/own-data.md").read_text(), re.S)[1]
    subprocess.run([sys.executable, "-c", block], cwd=tmp_path, timeout=120, check=True)
    assert "1 rows: 1 valid, 1 solvable" in run_cli("audit", tmp_path / "train.parquet").stdout


def test_the_readmes_example_prints_what_it_shows():
    block = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert block.endswith("  # " + subprocess.check_output([sys.executable, "-c", block], text=True))


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_give_what_they_show(module):
    results = doctest.testmod(importlib.import_module(module))
    assert results.attempted
    assert not results.failed


def test_the_walk_through_the_code_names_what_is_there():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    steps = re.findall(r"^\| `([\w/]+\.py)` \| `([\w.]+)` \|", page, re.M)
    assert len(steps) > 15
    for file, name in steps:
        source = (
            ROOT / ("client/trackscore" if file[0] == "_" else "server/trackscore_server") / file
        ).read_text()
        assert all(re.search(rf"(def|class) {part}\b", source) for part in name.split(".")), (file, name)


def test_the_architectures_verifier_scores_as_it_says():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    (row,) = re.findall(r"Put `(.*)` in a file", page)
    trial = f"""
from trackscore_server.scoring.scorer import InProcessScorer
row = InProcessScorer().row({row})
print(row.rewards([*{row}["completions"], row.perfect_answer(), "<think>kcud"]))
"""
    program = re.findall(r"```python\n(.*?)```", page, re.S)[-1] + trial
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1.0, 0.0, 1.0, 0.0]\n"


def test_the_example_rollouts_are_all_valid():
    result = run_cli("score", ROOT / "examples/rollouts.jsonl")
    assert result.returncode == 0
    assert result.stdout


def test_the_plugin_guide_works_as_written(tmp_path):
    page = (ROOT / "docs/rewards/plugins.md").read_text()
    for name, block in re.findall(r"^`([\w.]+)`.*:\n\n```\w+\n((?s:.*?))```", page, re.M):
        (tmp_path / name).write_text(block)
    result = run_cli(*re.search(r"```sh\ntrackscore (.*)", page)[1].split(), cwd=tmp_path)
    assert re.findall(r'"reward": ([\d.]+)', result.stdout) == ["1.0", "0.0"]
