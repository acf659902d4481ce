"""Trains under the gym and the idf1 rule from the same starts, and judges both by neither's reward."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import torch
from scipy.stats import t as student

from examples.grpo import train
from examples.grpo.commands import Trackscore, common_flags
from examples.grpo.policy import HIDDEN, Policy, read_answer, write_answers
from examples.grpo.rows import Rows
from trackscore import Client

_RULES = ("gym", "idf1")
_MEASURES = ("HOTA", '"Not visible", all frames', "Where it is hidden", "Where it can be seen")

Runs = dict[tuple[int, str], list[list[float]]]
"""By warm-start steps and rule: each seed's `_MEASURES`."""


def main() -> None:
    parser = common_flags("examples.grpo.study", __doc__, output="build/study")
    parser.add_argument("--seeds", type=int, default=5, help="for each rule, 2 or more (%(default)s)")
    parser.add_argument(
        "--warm-steps", type=int, nargs="+", default=[0, train.WARM_STEPS, 100], help="(%(default)s)"
    )
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("an interval takes two seeds or more")
    folder, trackscore = arguments.output, Trackscore(arguments.trackscore)
    training, held_out = trackscore.build(folder, arguments.videos)

    runs: Runs = {}
    with trackscore.serve() as target:
        for warm_steps, seed, rule in product(arguments.warm_steps, range(arguments.seeds), _RULES):
            policy = train.new_policy(seed)
            train.warm_start(policy, training, warm_steps)
            with Client(target, reward_rule=rule) as client:
                list(train.grpo(policy, training, client, arguments.steps))
            rollouts = folder / f"warm-{warm_steps}-seed-{seed}-{rule}.jsonl"
            runs.setdefault((warm_steps, rule), []).append(
                _judge(policy, held_out, rollouts, trackscore, target)
            )

    by_seed = [{"warm_steps": key[0], "rule": key[1], "seeds": seeds} for key, seeds in runs.items()]
    (folder / "study.json").write_text(json.dumps({"measures": _MEASURES, "runs": by_seed}))
    print(f"\nThe disc is hidden in {_hidden(held_out).float().mean():.1%} of the held-out frames.\n")
    print("\n".join(_table(runs, arguments.warm_steps)))


def _hidden(rows: Rows) -> torch.Tensor:
    return torch.tensor([read_answer(text) for text in rows.perfect_answers]) == HIDDEN


def _judge(policy: Policy, rows: Rows, rollouts: Path, trackscore: Trackscore, target: str) -> list[float]:
    choices, page = train.try_out(policy, rows.pictures), rollouts.with_suffix(".html")
    rows.save_rollouts(write_answers(choices), rollouts)
    trackscore.run("report", rollouts, "-o", page, "--rollouts=2", "--target", target)
    (hota,) = re.findall(r'data-figure="HOTA".*?<b>([\d.]+)</b>', page.read_text())
    said, hidden = (choices == HIDDEN).float(), _hidden(rows)
    return [float(hota), *(float(part.mean()) for part in (said, said[hidden], said[~hidden]))]


def _table(runs: Runs, warm_starts: Sequence[int]) -> Iterator[str]:
    yield f"| Warm-start steps | Rule | {' | '.join(_MEASURES)} |"
    yield "|---" * (2 + len(_MEASURES)) + "|"
    for steps in warm_starts:
        gym, idf1 = (torch.tensor(runs[steps, rule]) for rule in _RULES)
        # The two runs of a seed begin with the same weights, so their difference is a paired one.
        for name, seeds in (("`gym`", gym), ("`idf1`", idf1), ("`idf1` - `gym`", idf1 - gym)):
            yield f"| {steps} | {name} | {' | '.join(map(_with_interval, seeds.T.tolist()))} |"


def _with_interval(by_seed: Sequence[float]) -> str:
    margin = student.ppf(0.975, len(by_seed) - 1) * stdev(by_seed) / len(by_seed) ** 0.5
    return f"{fmean(by_seed):.3f} \N{PLUS-MINUS SIGN} {margin:.3f}"


if __name__ == "__main__":
    main()
