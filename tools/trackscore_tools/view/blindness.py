"""Counts the rollouts that answer without looking at their video."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from trackscore._rows.reasoning import answer_text
from trackscore_server.verifiers.readings import Case
from trackscore_server.verifiers.rows import ValidRow
from trackscore_tools.diagnose import has_other_readings
from trackscore_tools.rows import valid_row
from trackscore_tools.runs.rollouts import ScoredRecord

# An answer that earns this much is right, even if a blind policy would have given it too.
_RIGHT = 0.9
# A reward that is within this share of a blind policy's is taken for that policy's.
_LIKE = 0.06
# If a blind policy earns less than the first, so does any miss. If it earns more, so does a good answer.
_TELLING = 0.02, 0.7
_LEAST_ROWS, _LEAST_ROLLOUTS = 3, 8
_HABITS = {"one_position": "keep one fixed position in every frame"}
_GAVE_UP, _SAME = (
    "say that nothing is visible, or that nothing happens",
    "are the same wrong answer to different prompts",
)


@dataclass
class Signs:
    """Of the rollouts of one row. A habit is in words, which follow "the answers"."""

    truth: str
    rollouts: int
    habits: Counter[str] = field(default_factory=Counter)
    wrong_answers: Counter[str] = field(default_factory=Counter)


def signs_in(item: ScoredRecord) -> Signs:
    """`item` is settled, and has no error."""
    row = valid_row(item.record.fields)
    signs = Signs(row.perfect_answer() or row.gold, len(item.scores))
    wrong = [
        (text, score)
        for text, score in zip(item.scored_texts, item.scores, strict=True)
        if score.format_ok and (score.reward or 0) < _RIGHT
    ]
    if wrong and has_other_readings(item):
        texts = [text for text, _ in wrong]
        again = row.scorer.scores(row.with_completions(texts))
        wrong = [pair for pair, score in zip(wrong, again, strict=True) if not score.gave_up]
        signs.habits[_GAVE_UP] = len(texts) - len(wrong)
        for name, count in row.REREADING([Case(row, texts, None)]).habits(()).items():
            signs.habits[_HABITS.get(name, name)] = count
        signs.habits += _like_blind_policies(row, [score.reward or 0 for _, score in wrong])
    signs.wrong_answers.update(score.extracted_answer or answer_text(text) or "" for text, score in wrong)
    return signs


def _like_blind_policies(row: ValidRow, rewards: list[float]) -> Counter[str]:
    answers, floor, found = row.blind_answers(), row.format_weight, Counter[str]()
    for policy, blind in zip(answers, row.rewards(list(answers.values())), strict=True):
        if _TELLING[0] < blind - floor < _TELLING[1]:
            words = f'score just like "{policy.replace("_", " ")}"'
            found[words] = sum(abs(reward - blind) <= _LIKE * (blind - floor) for reward in rewards)
    return found


def shares_of(rows: Iterable[Signs]) -> dict[str, float]:
    """By habit. One that shows on only a few different rows may be chance, and is left out."""
    rollouts, counts, answers = 0, Counter[str](), Counter[str]()
    truths, truths_of_answer = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for signs in rows:
        rollouts += signs.rollouts
        for counter, seen, own in (
            (counts, truths, signs.habits),
            (answers, truths_of_answer, signs.wrong_answers),
        ):
            counter += own
            for name in +own:
                seen[name].add(signs.truth)
    if rollouts < _LEAST_ROLLOUTS:
        return {}
    # To give up is blind on any row that has something to find.
    shares = {h: n / rollouts for h, n in counts.items() if h == _GAVE_UP or len(truths[h]) >= _LEAST_ROWS}
    for answer, count in answers.most_common(1):
        if len(truths_of_answer[answer]) >= _LEAST_ROWS:
            shares[_SAME] = count / rollouts
    return shares
