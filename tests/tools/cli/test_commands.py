import re

from tests.support.servers import closed_port, run_cli


def test_the_demo_explains_each_sample_and_scores_a_step():
    result = run_cli("demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"0\.40  never moves +object 1: hit, miss, wrongly seen", result.stdout)
    assert re.search(r"0\.12  gives x, y, w, h +entry 2: bbox is not x1 < x2", result.stdout)
    assert re.search(r'0\.67  repeats one box .*IoU 1.00, IoU 0.33\n +```json\n +\[{"time"', result.stdout)
    assert re.search(r"0\.80  gives clock times +read as \[\[92.4,95.6\]\]", result.stdout)
    assert re.search(r"^mcqa: .*\n  1\.00  boxes the letter +read as B", result.stdout, re.M)
    assert re.search(r"^math: .*\n  1\.00  writes 0\.25", result.stdout, re.M)
    assert re.search(r"^string_match: .*\n  1\.00  names it", result.stdout, re.M)
    assert re.findall(r"^tracks/(\w+) +16 +0 +256 ", result.stdout, re.M) == ["box", "pt", "ref"]


def test_health_exits_with_0_only_when_every_address_serves(server):
    assert run_cli("health", "--target", server.target).returncode == 0
    with closed_port() as dead:
        result = run_cli("health", "--target", f"{server.target},{dead}")
    assert result.returncode == 1
    assert result.stdout.startswith(f"{server.target}: SERVING\n{dead}: no answer")


def test_no_command_is_a_wrong_call():
    assert run_cli().returncode == 2
