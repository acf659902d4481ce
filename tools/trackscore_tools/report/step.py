"""One pass over the scored rollouts, which keeps their statistics and the few that the page shows."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from trackscore._rows import Encoder
from trackscore_server.metrics.tracking import Counts, measure
from trackscore_tools.report.cards import label_of, rules_in_words, shorten
from trackscore_tools.report.finding import Finder
from trackscore_tools.report.predictions import compare, read_predictions
from trackscore_tools.report.selection import Group, Selection
from trackscore_tools.rows.metadata import is_imported
from trackscore_tools.rows.tracking import TrackingRow
from trackscore_tools.runs.groups import Grouper
from trackscore_tools.runs.identity import prompt_key, video_of
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.runs.summary import Summary

# Room for thousands. Escaped for the page, a character can take six bytes.
_INVALID_CHARACTERS = 130_000
_ENCODER = Encoder()


class Step:
    """Takes settled records (runs/defaults.py). Memory grows by one number a rollout."""

    def __init__(self, selection: Selection, finder: Finder) -> None:
        self.selection, self.finder, self.summary = selection, finder, Summary()
        self.groups: dict[Hashable, Group] = {}
        self.counts: defaultdict[str, Counts] = defaultdict(Counts)
        """By kind, for tracking rows."""
        self.imported = 0
        """Rollouts that `import` wrote. They lack a tracker's other tracks and frames, which HOTA counts."""
        self.rules: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By kind, how many rollouts were scored under each set of options."""
        self.invalid: defaultdict[str, list[str]] = defaultdict(list)
        """By error, the rows that have it."""
        self._grouper, self._invalid_characters = Grouper(_ENCODER), 0

    def add(self, item: ScoredRecord) -> None:
        self.summary.add(item.kind, item.scores, video_of(item, _ENCODER))
        if item.error:
            self._add_invalid(item, shorten(item.error))
            return
        key = self._grouper.key(item) or len(self.groups)
        group = self.groups.setdefault(key, Group(item.kind))
        group.rewards += [score.reward for score in item.scores if score.reward is not None]
        self.rules[item.kind][rules_in_words(item)] += len(item.scores)
        self.finder.note(item.record.fields)
        self.selection.add(item, group, prompt_key(item, _ENCODER) or key)
        if item.verifier == "tracks":
            self._measure(item)

    def _measure(self, item: ScoredRecord) -> None:
        if is_imported(item.record.fields):
            self.imported += len(item.scores)
            return
        row = TrackingRow.of(item.record.fields)
        for completion, score in zip(item.completions, item.scores, strict=True):
            self.counts[item.kind].add(measure(compare(row, read_predictions(row, completion, score))))

    def _add_invalid(self, item: ScoredRecord, error: str) -> None:
        place = f"{'group' if item.record.origin else 'line'} {item.record.line}"
        name = f"{place} ({label})" if (label := label_of(item)) else place
        self._invalid_characters += len(name) + (0 if error in self.invalid else len(error))
        if self._invalid_characters <= _INVALID_CHARACTERS:
            self.invalid[error].append(name)
