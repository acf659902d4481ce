"""Small benchmarks in each kit's layout, and the way from them to a summary."""

import json

import numpy as np

from tests.tools.datasets.sources import palette_png, run, save


def write_text(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{','.join(map(str, line)) if np.ndim(line) else line}\n" for line in lines))
    return path


def lasot_kit(root, name, boxes, absent=()):
    write_text(root / f"annos/{name}.txt", boxes)
    write_text(root / f"annos/absent/{name}.txt", [int(index in absent) for index in range(len(boxes))])
    return root / "annos"


def got10k(root, name, boxes, *, covered=(), absent=()):
    write_text(root / name / "groundtruth.txt", boxes)
    write_text(root / name / "cover.label", [0 if index in covered else 8 for index in range(len(boxes))])
    write_text(root / name / "absence.label", [int(index in absent) for index in range(len(boxes))])
    write_text(root / name / "meta_info.ini", ["[METAINFO]", "object_class: duck", "resolution: (300, 70)"])
    return root


def label_pngs(folder, frames):
    for number, labels in enumerate(frames):
        save(palette_png(np.asarray(labels)), folder / f"{number:05d}.png")
    return folder


class Route:
    """`build --whole`, `import` and `score`, with their files in one folder."""

    def __init__(self, folder, target):
        self.rows, self.answers, self._folder = folder / "whole.jsonl", folder / "answers.jsonl", folder
        self.flags = ["--target", target]

    def build(self, *arguments):
        result = run("build", *arguments, "--whole", "--jobs=1", "-o", self.rows)
        assert result.status == 0, result.err
        return result

    def take(self, results, status=0):
        result = run("import", self.rows, results, "-o", self.answers)
        assert result.status == status, result.err
        return result

    def score(self, *flags, status=0):
        """The summary's JSON. What was printed is kept in `printed`."""
        file = self._folder / "summary.json"
        result = run(
            "score", self.answers, "-o", self._folder / "scores", "--summary", file, *self.flags, *flags
        )
        assert result.status == status, result.err
        self.printed = result.err
        return json.loads(file.read_text())

    def figures(self, results, *names):
        self.take(results)
        (found,) = self.score()["tasks"].values()
        return [found[name] for name in names]
