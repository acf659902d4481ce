"""One video's share of a build, in a form that any process can do."""

import hashlib
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from trackscore import __version__
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.datasets.annotations import CorruptFile, Found, Notes, QueriedVideo, Reading
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.footage import Footage
from trackscore_tools.datasets.grounding import Grounding
from trackscore_tools.datasets.matching import match_pictures
from trackscore_tools.datasets.prompts import Prompter
from trackscore_tools.datasets.resizing import Resizer
from trackscore_tools.datasets.sampler import Sampling
from trackscore_tools.datasets.splits import Split
from trackscore_tools.datasets.stamps import stamp
from trackscore_tools.datasets.tracking import tracking_examples
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import pictures_of

_shared_scorer = cache(InProcessScorer)


class Done(NamedTuple):
    examples: list[Example]
    notes: Notes

    def is_current(self) -> bool:
        """Whether the files that it came from, and the pictures that it names, are still as they were."""
        return all(stamp(path) == then for path, then in self.notes.stamps.items())


@dataclass(frozen=True)
class Recipe:
    """The options of a build."""

    dataset: str
    format_name: str
    resizer: Resizer
    prompter: Prompter
    sampling: Sampling
    split: Split
    reading: Reading
    """With no notes."""


@dataclass(frozen=True)
class Work(ABC):
    """What it gives depends on nothing but its own fields and the files that they name."""

    recipe: Recipe

    @abstractmethod
    def examples(self, builder: Builder, reading: Reading) -> Iterable[Example]:
        """Raises `CorruptFile`."""

    @abstractmethod
    def inputs(self) -> Iterable[Path]: ...

    def run(self) -> Done:
        recipe, reading = self.recipe, replace(self.recipe.reading, notes=Notes())
        builder = Builder(
            recipe.dataset,
            recipe.format_name,
            recipe.resizer,
            recipe.prompter,
            _shared_scorer(),
            reading.leave_out,
        )
        try:
            examples = list(self.examples(builder, reading))
        except CorruptFile as fault:
            reading.skip(fault)
            return Done([], reading.notes)
        shown = (picture.path for example in examples for picture in pictures_of(example.chat))
        reading.depend_on(*{Path(path).parent for path in shown if path})
        return Done(examples, reading.notes)

    def fingerprint(self) -> str:
        """It changes with the options, the release, and the annotations' files."""
        return hashlib.sha256(pickle.dumps((__version__, self, [*map(stamp, self.inputs())]))).hexdigest()


@dataclass(frozen=True)
class Clips(Work):
    found: Found
    tasks: Sequence[str]
    is_held_out: bool | None
    """By the dataset's own split."""

    def examples(self, builder: Builder, reading: Reading) -> Iterable[Example]:
        if not (video := self.found.load(reading)):
            return ()
        if not video.movie:
            reading.depend_on(*{picture.parent for picture in video.pictures})
        if not self.recipe.split.holds_out(video.footage or video.name, self.is_held_out):
            # A policy cannot learn to box what it cannot see. Benchmarks count such boxes all the same.
            for track in video.tracks:
                track.sightings = {i: seen for i, seen in track.sightings.items() if i not in track.covered}
                track.covered = set()
        match_pictures(video, reading)
        tasks = [TASKS[name] for name in self.tasks]
        return tracking_examples(video, builder, tasks, self.recipe.sampling, reading)

    def inputs(self) -> Iterable[Path]:
        return [self.found.where, *sorted(self.found.where.glob("*/"))]


@dataclass(frozen=True)
class Queries(Work):
    video: QueriedVideo
    footage: Footage
    video_files: bool

    def examples(self, builder: Builder, reading: Reading) -> Iterable[Example]:
        return Grounding(builder, self.footage, self.recipe.sampling, self.video_files).examples(
            replace(self.video)
        )

    def inputs(self) -> Iterable[Path]:
        return [self.footage.file]
