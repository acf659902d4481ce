"""What the audit makes of one row."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from trackscore import InvalidRowError
from trackscore.v1.scoring_pb2 import Group
from trackscore_server.answers.final import bare_gold
from trackscore_server.scoring.in_process import InProcessScorer, is_full
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.mcqa.question import Question
from trackscore_tools.audit.patterns import slow_pattern
from trackscore_tools.audit.suspicions import suspicions
from trackscore_tools.files.records import Record
from trackscore_tools.rows.kinds import UNKNOWN, kind_of
from trackscore_tools.rows.policies import blind_answers, perfect_answer, perfect_places
from trackscore_tools.rows.temporal import SpanRow
from trackscore_tools.rows.tracking import TrackingRow

PERFECT = "perfect"
RULES = ("idf1", "gym")
"""The rules that suit every tracking row."""
EASY_REWARD = 0.9
FINDINGS = {
    "invalid": "invalid",
    "unsolvable": "not solvable",
    "underpaid": "the gym rule underpays a perfect answer",
    "xy_outside_mask": "an xy is outside its mask",
    "mask_size": "a mask's size is not the video's",
    "empty_mask": "a visible mask is empty",
    "empty_box": "a visible box has no area",
    "late_span": "a span ends after its video",
    "slow_pattern": "an output_regex is slow on long text",
    "easy": f"a blind policy earns {EASY_REWARD} or more",
}


@dataclass
class Verdict:
    record: Record
    kind: str = UNKNOWN
    findings: dict[str, str] = field(default_factory=dict)
    """The particulars of each of the `FINDINGS` that applies."""
    answers: dict[str, str] = field(default_factory=dict)
    """By policy, the perfect one first."""
    rewards: dict[str, dict[str, float]] = field(default_factory=dict)
    """By policy and rule. Any other row than a tracking one earns the same under all."""

    @property
    def usable(self) -> bool:
        return self.findings.keys().isdisjoint(("invalid", "unsolvable"))


def examine(record: Record, scorer: InProcessScorer) -> Verdict:
    verdict = Verdict(record)
    try:
        verdict.record, verifier = record.read(scorer.encoder)
        verdict.kind = kind_of(verdict.record.fields, verifier)
        group = scorer.read(verdict.record.fields)
        # What a plug-in's row should be answered with cannot be known, so it is only checked for validity.
        if examine_answers := _EXAMINERS.get(verifier):
            examine_answers(verdict, group, scorer)
    except InvalidRowError as error:
        return Verdict(verdict.record, verdict.kind, {"invalid": str(error)})
    return verdict


def _examine_tracks(verdict: Verdict, group: Group, scorer: InProcessScorer) -> None:
    row = TrackingRow(verdict.record.fields, group.tracks, scorer.settings)
    places = perfect_places(row)
    verdict.answers = {PERFECT: perfect_answer(row, places), **blind_answers(row)}
    for rule in dict.fromkeys([*RULES, row.options.reward_rule]):
        rewards = scorer.rewards(group, list(verdict.answers.values()), rule=rule)
        for policy, reward in zip(verdict.answers, rewards, strict=True):
            verdict.rewards.setdefault(policy, {})[rule] = reward

    best = verdict.rewards[PERFECT]
    if not is_full(best["idf1"]):
        missed = next((target for target, place in zip(row.visible, places, strict=True) if not place), None)
        cause = f"nothing on the integer grid hits {missed}" if missed else "a true box is not in integers"
        verdict.findings["unsolvable"] = f"a perfect answer earns {best['idf1']:.4g} under idf1: {cause}"
    elif row.options.reward_rule == "gym" and not is_full(best["gym"]):
        verdict.findings["underpaid"] = f"a perfect answer earns {best['gym']:.4g}: {_why_underpaid(row)}"
    for finding, particulars in suspicions(row):
        verdict.findings.setdefault(finding, particulars)
    _note_if_easy(verdict, row.options.reward_rule)


def _examine_spans(verdict: Verdict, group: Group, scorer: InProcessScorer) -> None:
    row = SpanRow(verdict.record.fields, group.temporal, scorer.settings)
    verdict.answers = {PERFECT: row.perfect_answer(), **row.blind_answers()}
    for policy, reward in zip(
        verdict.answers, scorer.rewards(group, [*verdict.answers.values()]), strict=True
    ):
        verdict.rewards[policy] = dict.fromkeys(RULES, reward)
    last = max((end for _, end in row.truth.spans), default=0)
    if row.duration and last > row.duration:
        verdict.findings["late_span"] = f"it ends at {last:g} s, and the video at {row.duration:g} s"
    _note_if_easy(verdict, RULES[0])


def _note_if_easy(verdict: Verdict, rule: str) -> None:
    """`rule` is the one in force for the row."""
    under = f" under {rule}" if verdict.kind != "temporal" else ""
    easy = [
        f"{policy} earns {by_rule[rule]:.3g}{under}"
        for policy, by_rule in verdict.rewards.items()
        if policy != PERFECT and round(by_rule[rule], 9) >= EASY_REWARD
    ]
    if easy:
        verdict.findings["easy"] = "; ".join(easy)


def _why_underpaid(row: TrackingRow) -> str:
    seen = {target.id for target in row.visible}
    unseen = [target.id for target in row.targets if target.id not in seen]
    if row.task.free_ids and unseen:
        return f"object {unseen[0]} is never visible"
    return f"absence_score is {row.options.absence_score:g}"


def _examine_text(verdict: Verdict, group: Group, scorer: InProcessScorer) -> None:
    row, letters = getattr(group, verdict.kind), []
    is_original = options_for(verdict.kind, row, scorer.settings)["original_rewards"]
    gold = row.expected_answer.strip() if is_original else bare_gold(row.expected_answer)
    if group.HasField("mcqa"):
        gold = Question(row, original=is_original).gold
        if slow := slow_pattern(group.mcqa.output_regex, scorer.settings.mcqa):
            verdict.findings["slow_pattern"] = slow
        letters = sorted({option.letter.upper() for option in group.mcqa.options if option.letter.isalpha()})
    # Rows differ in where they look for the answer, so the first form that works is used throughout.
    forms = list(_forms(group))
    working = next((f for f in forms if is_full(scorer.rewards(group, [f[0] + gold + f[1]])[0])), None)
    if not working and group.mcqa.output_regex:
        # Only the row's own pattern can read its answer, and what that wants cannot be guessed.
        return
    before, after = working or forms[0]
    said = {PERFECT: gold} | {f"always_{letter}": letter for letter in letters if len(letter) == 1}
    verdict.answers = {policy: before + text + after for policy, text in said.items()}
    for policy, reward in zip(said, scorer.rewards(group, list(verdict.answers.values())), strict=True):
        verdict.rewards[policy] = dict.fromkeys(RULES, reward)
    if not is_full(verdict.rewards[PERFECT][RULES[0]]):
        verdict.findings["unsolvable"] = f"the gold answer itself earns 0: {verdict.answers[PERFECT]:.120}"


def _forms(group: Group) -> Iterator[tuple[str, str]]:
    """What may stand before and after the answer."""
    yield "\\boxed{", "}"
    yield from (("Answer: ", ""), (f"{group.mcqa.answer_prefix} ", ""), ("<answer>", "</answer>"), ("", ""))


_EXAMINERS = {
    "tracks": _examine_tracks,
    "temporal": _examine_spans,
    **dict.fromkeys(("mcqa", "math", "numeric", "string_match"), _examine_text),
}
