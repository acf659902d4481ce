"""The demo's rows and answers."""

from dataclasses import dataclass

from trackscore_server.verifiers.rows import Json
from trackscore_server.verifiers.tracks.row import Claim
from trackscore_tools.demo.synthetic import blob_mask
from trackscore_tools.rows import tracking_row


@dataclass(frozen=True)
class Demonstration:
    title: str
    row: Json
    given: dict[str, str | list[Claim]]
    """Completions, or the claims that they make, by what they are an example of."""

    @property
    def answers(self) -> dict[str, str]:
        return {
            label: answer if isinstance(answer, str) else tracking_row(self.row).write(answer)
            for label, answer in self.given.items()
        }


def _blob(frame: int, x: int, y: int) -> Json:
    return {"frame": frame, "mask": blob_mask(x, y, 80, (360, 640))}


DEMONSTRATIONS = [
    Demonstration(
        "pt: follow a point through three frames; the object is hidden in the last",
        {
            "task": "pt",
            "objects": [
                {"id": 1, "targets": [_blob(1, 300, 500), _blob(2, 600, 500), {"frame": 3, "visible": False}]}
            ],
        },
        {
            "follows it": [(1, 1, [310, 490]), (1, 2, [590, 510]), (1, 3, None)],
            "never moves": [(1, frame, [300, 500]) for frame in (1, 2, 3)],
            "says hidden throughout": [(1, frame, None) for frame in (1, 2, 3)],
            "runs out of tokens": '<think>Perhaps <answer>{"tracks": [{"point": 1, "fra',
        },
    ),
    Demonstration(
        "box: follow a box through two frames",
        {
            "task": "box",
            "objects": [
                {
                    "id": 1,
                    "targets": [
                        {"frame": 1, "bbox": [100, 100, 300, 300]},
                        {"frame": 2, "bbox": [200, 100, 400, 300]},
                    ],
                }
            ],
        },
        {
            "lags a little": [(1, 1, [100, 100, 300, 300]), (1, 2, [160, 100, 360, 300])],
            "gives x, y, w, h": [(1, 1, [100, 100, 200, 200]), (1, 2, [200, 100, 200, 200])],
        },
    ),
    Demonstration(
        'ref: find "the two ducks" in two frames, under ids of its own choice',
        {
            "task": "ref",
            "objects": [
                {"id": 1, "targets": [_blob(1, 200, 300), _blob(2, 250, 300)]},
                {"id": 2, "targets": [_blob(1, 700, 600), _blob(2, 750, 650)]},
            ],
        },
        {
            "finds both": [(8, 1, [700, 600]), (8, 2, [750, 650]), (9, 1, [200, 300]), (9, 2, [250, 300])],
            "swaps them halfway": [
                (8, 1, [700, 600]),
                (8, 2, [250, 300]),
                (9, 1, [200, 300]),
                (9, 2, [750, 650]),
            ],
            "adds a frame": [
                (8, 1, [700, 600]),
                (8, 2, [750, 650]),
                (9, 1, [200, 300]),
                (9, 2, [250, 300]),
                (9, 3, [300, 300]),
            ],
        },
    ),
    Demonstration(
        'ref_box, as Qwen3-VL writes it: find "the duck" at 0 and 0.5 seconds',
        {
            "task": "ref_box",
            "answer_format": "qwen",
            "reward_rule": "viou",
            "frame_times": [{"frame": 1, "seconds": 0.0}, {"frame": 2, "seconds": 0.5}],
            "objects": [
                {
                    "id": 1,
                    "targets": [
                        {"frame": 1, "bbox": [100, 100, 300, 300]},
                        {"frame": 2, "bbox": [200, 100, 400, 300]},
                    ],
                }
            ],
        },
        {
            "repeats one box": '```json\n[{"time": 0.0, "bbox_2d": [100, 100, 300, 300], "label": "duck"}, '
            '{"time": 0.5, "bbox_2d": [100, 100, 300, 300], "label": "duck"}]\n```',
        },
    ),
    Demonstration(
        "temporal: say when the duck dives; the truth is 92 to 96 seconds",
        {"verifier": "temporal", "spans": [[92, 96]]},
        {"gives clock times": "It happens in 01:32.40 - 01:35.60.", "names the whole video": "0 to 160"},
    ),
    Demonstration(
        "mcqa: choose what the duck does next; the gold is B",
        {
            "verifier": "mcqa",
            "options": [{"A": "It takes off"}, {"B": "It dives"}, {"C": "It stays put"}],
            "expected_answer": "B",
        },
        {
            "boxes the letter": r"Its tail goes up, so \boxed{B}.",
            "says it in words": "The answer is B.",
            "boxes another": r"\boxed{C: It stays put}",
            "hedges": r"\boxed{B or C}",
        },
    ),
    Demonstration(
        r"math: work out a sum; the gold is \frac{1}{4}",
        {"verifier": "math", "reward_model": {"ground_truth": r"\frac{1}{4}"}},
        {"writes 0.25": "<answer>0.25</answer>", "writes 2/5": r"\boxed{\frac{2}{5}}"},
    ),
    Demonstration(
        'string_match: name what the duck dives for; the gold is "bread"',
        {"verifier": "string_match", "expected_answer": "bread"},
        {"names it": "Answer: The bread.", "nearly does": "Answer: beard"},
    ),
]
