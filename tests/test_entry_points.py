"""Every way in reads a sample by the same rule, so that the tools inspect what is trained on."""

import asyncio
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.rows import LEFT, LEFT_HALF, make_answer, make_row
from tests.tools.datasets.sources import davis, run, write_lines
from trackscore import AsyncClient, InvalidRowError
from trackscore.integrations import easyr1, openrlhf, slime, swift, trl, verl

MATH = "HuggingFaceH4/MATH-500"
INVALID = None


class EntryPoints:
    """Each gives a sample's reward, or None for an invalid row."""

    def __init__(self, target, client):
        self.target, self._client = target, client
        self._trl, self._openrlhf = trl.Reward(target), openrlhf.Reward(target)
        self._swift = swift.Trackscore(target=target)

    def client(self, columns, completion):
        return self._client.score(columns, [completion])[0].reward

    def async_client(self, columns, completion):
        async def score():
            async with AsyncClient(self.target, on_error="mask") as client:
                return (await client.score(json.dumps(columns), [completion]))[0].reward

        return asyncio.run(score())

    def trl(self, columns, completion):
        return self._trl(completions=[completion], **{name: [value] for name, value in columns.items()})[0]

    def score(self, columns, completion):
        with tempfile.TemporaryDirectory() as folder:
            file = write_lines(Path(folder, "rows.jsonl"), [{**columns, "completion": completion}])
            return run("score", file, "--target", self.target).rows[0]["reward"]

    def verl(self, columns, text):
        source, truth = columns.get("data_source"), columns["ground_truth"]
        call = verl.compute_score(source, text, truth, columns.get("extra_info"), target=self.target)
        return unless_invalid(lambda: asyncio.run(call)["score"])

    def openrlhf(self, columns, text):
        return unless_invalid(
            lambda: self._openrlhf([f"Go: {text}"], ["Go: "], [columns["ground_truth"]])["rewards"]
        )

    def swift(self, columns, completion):
        lists = {name: [value] for name, value in columns.items()}
        return unless_invalid(lambda: self._swift([completion], **lists)[0])

    def easyr1(self, columns, text):
        inputs = [{"response": text, "response_length": 1, "ground_truth": columns["ground_truth"]}]
        return unless_invalid(lambda: easyr1.compute_score(inputs, target=self.target)[0]["overall"])

    def slime(self, columns, text):
        others = {name: value for name, value in columns.items() if name != "ground_truth"}
        sample = SimpleNamespace(response=text, label=columns.get("ground_truth"), metadata=others)
        args = SimpleNamespace(trackscore={"target": self.target})
        return unless_invalid(lambda: asyncio.run(slime.reward(args, sample)))

    def all(self, columns, completion):
        """By name. A trainer that passes on only some columns takes part when the sample has no others."""
        names = ["client", "async_client", "trl", "swift", "score"] + ["slime"] * isinstance(completion, str)
        if isinstance(completion, str) and "ground_truth" in columns:
            names += ["verl"] * (columns.keys() <= {"ground_truth", "data_source", "extra_info"})
            names += ["openrlhf", "easyr1"] * (len(columns) == 1)
        return {name: getattr(self, name)(columns, completion) for name in names}


def unless_invalid(work):
    try:
        return work()
    except InvalidRowError:
        return INVALID


@pytest.fixture(scope="module")
def entry_points(server, masking_client):
    return EntryPoints(server.target, masking_client)


# gym pays for the right absence, and idf1 does not: 1/2 against 0.
HALF_HIDDEN = make_row("pt", [LEFT_HALF, None])
NEVER_SEEN = make_answer("pt", (1, 1, None), (1, 2, None))
SEEN = make_answer("pt", (1, 1, LEFT), (1, 2, None))
OPTIONS = [{"A": "fog"}, {"B": "rain"}]
CASES = {
    "an option beside a row": (
        {"ground_truth": json.dumps(HALF_HIDDEN), "reward_rule": "idf1"},
        NEVER_SEEN,
        0,
    ),
    "the row's own option wins": (
        {"ground_truth": {**HALF_HIDDEN, "reward_rule": "gym"}, "reward_rule": "idf1"},
        NEVER_SEEN,
        0.5,
    ),
    "a null sets nothing": (
        {"ground_truth": {**HALF_HIDDEN, "reward_rule": None}, "reward_rule": "idf1"},
        NEVER_SEEN,
        0,
    ),
    "never the task": ({"ground_truth": {"objects": HALF_HIDDEN["objects"]}, "task": "pt"}, SEEN, INVALID),
    "never the truth": ({"ground_truth": {"verifier": "tracks"}, **HALF_HIDDEN}, SEEN, INVALID),
    "never another gold": (
        {"ground_truth": {"verifier": "math", "expected_answer": "4"}, "expected_answer": "7"},
        r"\boxed{4}",
        1,
    ),
    "a plain gold": ({"ground_truth": "42", "data_source": MATH}, r"\boxed{42}", 1),
    "a gold in two spellings": (
        {"ground_truth": 42, "expected_answer": "42", "verifier": "math"},
        r"\boxed{42}",
        1,
    ),
    "two golds": ({"ground_truth": "42", "expected_answer": "7", "verifier": "math"}, r"\boxed{42}", INVALID),
    "math prefers reward_model": (
        {"verifier": "math", "expected_answer": "7", "reward_model": {"ground_truth": "4"}},
        r"\boxed{4}",
        1,
    ),
    "numeric prefers expected_answer": (
        {"verifier": "numeric", "expected_answer": "7", "reward_model": {"ground_truth": "4"}},
        r"\boxed{7}",
        1,
    ),
    "a gold that is a set": ({"ground_truth": "{'a','b'}", "data_source": MATH}, r"\boxed{{'a','b'}}", 1),
    "a gold that is JSON": ({"ground_truth": '{"a":1}', "data_source": MATH}, r'\boxed{{"a":1}}', 1),
    "a row cut short": ({"ground_truth": json.dumps(HALF_HIDDEN)[:-5], "data_source": MATH}, SEEN, INVALID),
    "options in extra_info": (
        {"ground_truth": "B", "verifier": "mcqa", "extra_info": {"options": OPTIONS}},
        r"\boxed{B}",
        1,
    ),
    "a chat": (
        HALF_HIDDEN,
        [{"role": "assistant", "content": SEEN}, {"role": "tool", "content": NEVER_SEEN}],
        1,
    ),
}


@pytest.mark.parametrize(("columns", "completion", "reward"), CASES.values(), ids=CASES)
def test_hand_worked_samples(entry_points, columns, completion, reward):
    rewards = entry_points.all(columns, completion)
    assert rewards == dict.fromkeys(rewards, reward)


def test_two_golds_are_both_named(client):
    with pytest.raises(InvalidRowError, match=r"ground_truth \('42'\) and expected_answer \('7'\) disagree"):
        client.score(CASES["two golds"][0], ["?"])


@st.composite
def samples(draw):
    """A sample in any layout, its completion, and the plain row that it stands for."""
    row, entries = draw(strategies.cases())
    text = make_answer(row["task"], *entries)
    if draw(st.integers(0, 3)) == 0:
        gold = draw(st.sampled_from(["1/2", "0.5", "3"]))
        row, text = {"verifier": "math", "expected_answer": gold}, r"\boxed{\frac12}"
        if draw(st.booleans()):
            return {"data_source": MATH, "ground_truth": gold}, text, row
    options = st.fixed_dictionaries(
        {},
        optional={
            "reward_rule": st.sampled_from(["gym", "idf1", "best"]),
            "parsing": st.sampled_from(["strict", "lenient"]),
            "absence_score": st.sampled_from([0.0, 0.5]),
        },
    )
    own, beside = {**row, **draw(options)}, draw(st.just({}) | options)
    stored = draw(st.sampled_from([own, json.dumps(own)]))
    layouts = [own, {"ground_truth": stored}, {"reward_model": {"style": "rule", "ground_truth": stored}}]
    parts = [{"type": "text", "text": text[:5]}, {"type": "text", "text": text[5:]}]
    chats = [[{"role": "assistant", "content": content}] for content in (text, parts)]
    return (
        {**beside, **draw(st.sampled_from(layouts))},
        draw(st.sampled_from([text, text, *chats])),
        beside | own,
    )


@settings(max_examples=60)
@given(samples())
def test_all_entry_points_give_a_sample_what_its_plain_row_earns(entry_points, sample):
    columns, completion, row = sample
    rewards = entry_points.all(columns, completion)
    assert rewards == dict.fromkeys(rewards, entry_points.client(row, completion))


def test_audit_inspects_the_row_that_is_trained_on(tmp_path):
    columns = {"ground_truth": json.dumps(make_row("pt", [None])), "absence_score": 0.25}
    report = json.loads(run("audit", write_lines(tmp_path / "rows.jsonl", [columns]), "--json").out)
    assert report["mean_rewards"]["tracks/pt"]["perfect"]["gym"] == 0.25


@pytest.mark.parametrize("layout", ["verl", "trl"])
def test_the_client_scores_a_built_parquet_row(client, tmp_path, layout):
    rows, answers = tmp_path / "rows.parquet", tmp_path / "answers.jsonl"
    run("build", "davis", davis(tmp_path / "davis"), "--format", layout, "-o", rows)
    run("audit", rows, "--answers", answers)
    perfect = [json.loads(line)["completions"][:1] for line in answers.read_text().splitlines()]
    table = pq.read_table(rows)
    for samples in (table.to_pylist(), [series for _, series in table.to_pandas().iterrows()]):
        results = client.score_groups(zip(samples, perfect, strict=True))
        assert [score.reward for (score,) in results] == [1] * 8
