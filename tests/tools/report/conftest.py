import pytest

from tests.tools.datasets.sources import run, write_lines


@pytest.fixture
def report(tmp_path, server):
    """Writes the page for some rollouts."""

    def report(rows, *flags, status=0):
        page = tmp_path / "report.html"
        result = run(
            "report",
            write_lines(tmp_path / "step.jsonl", rows),
            "-o",
            page,
            "--target",
            server.target,
            *flags,
        )
        assert result.status == status, result.err
        return page

    return report
