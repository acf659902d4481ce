"""How soon a first score comes, and how `build coco` grows with its file: `python -m benchmarks.own_data`."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from trackscore_tools.terminal import format_table

_ROW = '{"objects": [{"id": 1, "targets": [{"frame": 1, "bbox": [0, 0, 9, 9]}]}]}'
_WAYS = {"trackscore.score": "trackscore.score", "Client.local().score": "trackscore.Client.local().score"}
# About those of COCO's train2017.
_PICTURES, _CATEGORIES, _MOST_PER_PICTURE, _CORNERS = 118_287, 80, 5, 30


def first_score_seconds(repeats: int) -> dict[str, float]:
    """From the start of a new Python to its first score: the median, the two ways taking turns."""
    seconds: dict[str, list[float]] = {name: [] for name in _WAYS}
    for _ in range(repeats):
        for name, call in _WAYS.items():
            program = f"import trackscore; print({call}({_ROW}, ['no idea']), flush=True)"
            start = time.perf_counter()
            with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
                assert process.stdout and b"no_answer" in process.stdout.readline()
                seconds[name].append(time.perf_counter() - start)
    return {name: median(times) for name, times in seconds.items()}


def write_coco(file: Path, pictures: int) -> None:
    """Made-up instances: three categories and seven polygons a picture, on average."""
    rng = random.Random(0)
    outline = json.dumps([[round(rng.uniform(0, 480), 2) for _ in range(2 * _CORNERS)]])
    images = [{"id": i, "file_name": f"{i:012d}.jpg", "width": 640, "height": 480} for i in range(pictures)]
    categories = [{"id": i, "name": f"thing {i}"} for i in range(_CATEGORIES)]
    with file.open("w") as out:
        out.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        count = 0
        for picture in range(pictures):
            for category in rng.sample(range(_CATEGORIES), rng.randint(1, _MOST_PER_PICTURE)):
                for _ in range(rng.randint(1, 4)):
                    box = [round(rng.uniform(5, 230), 2) for _ in range(4)]
                    fields = {
                        "id": count,
                        "image_id": picture,
                        "category_id": category,
                        "iscrowd": 0,
                        "bbox": box,
                    }
                    out.write(f'{"," * bool(count)}{json.dumps(fields)[:-1]}, "segmentation": {outline}}}')
                    count += 1
        out.write("]}")


def build_coco(pictures: int) -> list[str]:
    """In one process, so that its peak is the whole build's."""
    with tempfile.TemporaryDirectory() as folder:
        file, rows = Path(folder, "instances.json"), Path(folder, "rows.jsonl")
        write_coco(file, pictures)
        command = [
            sys.executable,
            "-m",
            "trackscore_tools",
            "build",
            "coco",
            str(file),
            "--jobs=1",
            f"-o{rows}",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        with rows.open() as lines:
            count = sum(1 for _ in lines)
        figures = (
            pictures,
            file.stat().st_size / 1e6,
            count,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss / 1e3,
        )
    return [f"{figure:,.0f}" for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=_PICTURES, help="also a tenth of these is built")
    parser.add_argument("--repeats", type=int, default=7, help="of the first score")
    arguments = parser.parse_args()
    firsts = [[name, f"{seconds:.2f}"] for name, seconds in first_score_seconds(arguments.repeats).items()]
    print(format_table([["first score", "seconds"], *firsts]), flush=True)
    builds = [build_coco(count) for count in (arguments.pictures // 10, arguments.pictures)]
    print(format_table([["pictures", "file, MB", "rows", "CPU seconds", "peak memory, MB"], *builds]))


if __name__ == "__main__":
    main()
