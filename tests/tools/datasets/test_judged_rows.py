"""The builders of rows of parts, judged questions and captions."""

import json

import pytest
from PIL import Image

from tests.support.shared import shared
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines
from trackscore import write_rows
from trackscore._rows import Encoder
from trackscore_tools.datasets.writers import JSON_LINES, LAYOUTS
from trackscore_tools.files.chats import read_chat, text_of
from trackscore_tools.files.records import read_records

HEADER = "video_id,frame_count,width,height,question,answer,qid,type,a0,a1,a2,a3,a4\n"
ASKED = "What swims?\n   - A) a duck\n   - B) a dog"
QUESTIONS = [{"question": "What swims?", "options": [{"A": "a duck"}, {"B": "a dog"}], "answer": "A"}]


def nextgqa(folder, *lines, split="val"):
    write_json(
        folder / f"gsub_{split}.json", {"77": {"duration": 2, "location": {"1": [[0.5, 1], [1.5, 2]]}}}
    )
    lines = lines or ["77,40,80,48,what swims,duck,1.0,CW,dog,dog,duck,Duck,cat"]
    (folder / f"{split}.csv").write_text(HEADER + "\n".join(lines))
    return folder


def test_a_question_pays_for_its_evidence_only_with_the_right_choice(tmp_path, client):
    made.movie(nextgqa(tmp_path / "gqa") / "77.mp4", frames=48)
    (row,) = build("nextgqa", "gqa", "--frames=4")
    assert row["agent_ref"]["name"] == "parts_agent"
    assert row["parts"] == {
        "answer": {
            "verifier": "mcqa",
            "options": [{"A": "dog"}, {"B": "duck"}, {"C": "cat"}],
            "expected_answer": "B",
        },
        "evidence": {"spans": [[0.5, 1], [1.5, 2]], "duration": 2, "needs": "answer"},
    }
    assert [Image.open(path).size for path in made.pictures(row)] == [(80, 48)] * 4
    assert "what swims\nA. dog\nB. duck\nC. cat\n" in made.prompt(row)
    prompt = made.prompt(row)
    form = prompt[prompt.index("<answer>") :]
    filled = [form.replace("LETTER", letter).replace("START, END", "0.5, 1], [1.5, 2") for letter in "BA"]
    assert [score.reward for score in client.score(row, [*filled, form, prompt])] == [1, 0, 0, 0]


def test_nextgqas_own_split_is_kept_and_its_bad_lines_are_named(tmp_path):
    lines = [
        f"{video},40,80,48,why,{gold},{id_},CW,a,b,c,d,e"
        for video, gold, id_ in ((77, "a", 1), (77, "f", 1), (77, "a", 2), (78, "a", 1))
    ]
    (nextgqa(tmp_path / "gqa", *lines) / "train.csv").write_text(HEADER)
    result = run("build", "nextgqa", "gqa", "--video-files")
    assert (result.status, len(result.rows)) == (1, 1) and "these rows are for evaluation" in result.err
    for cause in (
        "3: the answer 'f' is not",
        "4: the location of question 2 is missing",
        "5: the entry for video 78",
    ):
        assert f"val.csv, line {cause}" in result.err
    assert "no rows were built" in run("build", "nextgqa", "gqa", "-o", "train.jsonl").err


def test_nextgqas_questions_all_build_and_blind_spans_earn_the_known_figures(tmp_path, server):
    rows = build("nextgqa", shared("data/nextgqa"), "--video-files", "--jobs=1")
    assert len(rows) == 3358
    # The whole video, and the instant at its middle.
    for span, figures in {(0, 1): [21.3, 21.3, 10.6], (0.5, 0.5): [0, 26.4, 26.4]}.items():
        for row in rows:
            letter, length = row["parts"]["answer"]["expected_answer"], row["parts"]["evidence"]["duration"]
            row["completion"] = f"<answer>{letter}</answer><glue>[{[s * length for s in span]}]</glue>"
        file = write_lines(tmp_path / "blind.jsonl", rows)
        assert run("score", file, "--target", server.target, "--summary", "summary.json").status == 0
        (summary,) = json.loads((tmp_path / "summary.json").read_text())["tasks"].values()
        assert [round(100 * summary[name], 1) for name in ("mIoU", "mIoP", "IoP@0.5")] == figures
        assert (summary["accuracy"], summary["acc@gqa"]) == (1, summary["IoP@0.5"])


def test_a_gold_in_words_goes_to_the_judge_and_one_line_says_so(tmp_path):
    questions = [
        {"question": "What swims?", "answer": "a duck"},
        {
            "prompt": "What swims? Use \\boxed{}.",
            "reward_model": {"ground_truth": ["a duck", "mallard", "2"]},
        },
    ]
    result = run("build", "qa", write_lines(tmp_path / "set.jsonl", questions))
    one, several = result.rows
    assert {name: one[name] for name in ("verifier", "question", "expected_answer")} == {
        "verifier": "judge",
        "question": "What swims?",
        "expected_answer": "a duck",
    }
    assert one["agent_ref"]["name"] == "equivalence_llm_judge_simple_agent"
    assert made.prompt(one).endswith("inside <answer></answer>.") and "<answer>" not in made.prompt(several)
    assert several["expected_answer"] == ["a duck", "mallard", "2"]
    assert result.err.count("needs a [judge] table: 2") == 1


def caprl_message(text="Tell all."):
    content = [{"type": "image", "image": "a.png"}, {"type": "text", "text": text}]
    turns = [("system", "Be exact."), ("user", content), ("answer", repr([(ASKED, "A")]))]
    return {"message": json.dumps([{"role": role, "content": content} for role, content in turns])}


def caprl_video(truth):
    prompt = [{"role": "user", "content": "<video>Tell all."}]
    return {"prompt": prompt, "videos": ["a.mp4"], "reward_model": {"ground_truth": truth}}


@pytest.mark.parametrize(
    ("record", "file", "words"),
    [
        (
            {"image_path": "a.png", "qa_list": [{"question": ASKED, "answer": "A"}]},
            "a.png",
            "Describe this picture",
        ),
        ({"image_path": "a.png", "qa_list": [[ASKED, "A"], [ASKED, "E"]]}, "a.png", "Describe this picture"),
        (caprl_message(), "a.png", "Be exact.\nTell all."),
        (caprl_message(f"Tell all. {ASKED}"), "a.png", "Describe this picture"),
        (caprl_video([[ASKED, "A"]]), "a.mp4", "Tell all."),
        (caprl_video(json.dumps([[ASKED, "A"]])), "a.mp4", "Tell all."),
        (
            caprl_video([{"question": "What swims?", "choices": ["a duck", "a dog"], "answer": "A"}]),
            "a.mp4",
            "Tell all.",
        ),
    ],
)
def test_each_of_caprls_layouts_gives_the_same_row_and_never_shows_its_questions(
    tmp_path, record, file, words
):
    result = run("build", "caprl", write_lines(tmp_path / "set.jsonl", [record]))
    (row,) = result.rows
    assert (row["verifier"], row["agent_ref"]["name"], row["questions"]) == (
        "caption",
        "caption_agent",
        QUESTIONS,
    )
    shown = json.dumps(row["responses_create_params"])
    assert "swims" not in shown and "duck" not in shown and shown.count(str(tmp_path / file)) == 1
    assert text_of(read_chat(row)).startswith(words) and "needs a [judge] table: 1" in result.err


def test_caprls_real_records_keep_all_their_questions():
    file = shared("data/caprl/qa_sample.json")
    answers = [[item["answer"] for item in record["qa_list"]] for record in json.loads(file.read_text())]
    assert [[item["answer"] for item in row["questions"]] for row in build("caprl", file)] == answers


def test_a_record_that_is_not_caprls_is_named(tmp_path):
    records = [
        {"image": "a.png", "caption": "A duck."},
        {"qa_list": [[ASKED, "A"]]},
        {"qa_list": [["Why?", "A"]]},
    ]
    result = run("build", "caprl", write_lines(tmp_path / "set.jsonl", records))
    assert (result.status, result.rows) == (1, [])
    for cause in (
        "1: it has the columns image, caption",
        "2: it names no picture",
        "3: questions[0]: it has no options",
    ):
        assert f"line {cause}" in result.err


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_carries_the_three_kinds_of_row(tmp_path, layout):
    made.save(Image.new("RGB", (8, 8)), tmp_path / "a.png")
    made.movie(nextgqa(tmp_path / "gqa") / "77.mp4", frames=48)
    sources = {
        "nextgqa": "gqa",
        "qa": write_lines(
            tmp_path / "qa.jsonl", [{"question": "Who?", "answer": ["a duck", "Don"], "path": "a.png"}]
        ),
        "caprl": write_lines(tmp_path / "caprl.jsonl", [caprl_message()]),
    }
    for source, path in sources.items():
        file = f"{source}-rows.{'jsonl' if layout in JSON_LINES else 'parquet'}"
        result = run("build", source, path, "--format", layout, "-o", file)
        if (source, layout) == ("caprl", "sft"):
            assert result.status == 2 and "no perfect answer" in result.err
            continue
        (record,), (plain,) = read_records(file), build(source, path)
        own, wanted = (getattr(Encoder().group(row), plain["verifier"]) for row in (record.fields, plain))
        assert own == wanted and own.ByteSize()
        write_rows([plain], f"own-{file}", format=layout)
        assert getattr(Encoder().group(next(read_records(f"own-{file}")).fields), plain["verifier"]) == own
        assert text_of(read_chat(record.fields)).endswith(text_of(read_chat(plain))[-9:])
