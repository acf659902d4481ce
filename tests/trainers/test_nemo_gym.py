"""The resources server, through Gym's HTTP routes and beside Gym's own servers."""

import asyncio
import json
from pathlib import Path

import httpx
import pytest
import resources_servers.mcqa.app as mcqa
from fastapi.testclient import TestClient
from nemo_gym.base_resources_server import BaseMultiRewardVerifyResponse, BaseVerifyResponse
from nemo_gym.config_types import ROLLOUT_PATH_PREFIX, BaseServerConfig
from nemo_gym.server_utils import ServerClient
from omegaconf import OmegaConf
from resources_servers.math_with_judge import app as math_with_judge

from tests.client.integrations.samples import (
    CLIENT_OPTIONS,
    CLOSED,
    DRAFT,
    GROUNDED,
    GROUNDED_ROLLOUTS,
    HALF_BOX,
    INVALID_CAUSE,
    INVALID_ROW,
    MATH_SOURCE,
    PERFECT_BOX,
    PLAIN,
    ROLLOUTS,
    SAMPLES,
    SUM_ROW,
)
from tests.support.judges import MockJudge, quoted_after
from tests.support.recordings import groups_in, rollouts_in
from tests.support.rows import BOX_ROW
from tests.support.servers import Server, closed_port
from tests.support.shared import ROOT, read_jsonl, shared
from tests.trainers.gym_replies import PROMPT, make_response
from trackscore import ServerUnavailableError
from trackscore._base_client import BaseClient
from trackscore.integrations import _gym_shortcut
from trackscore.integrations.nemo_gym import TrackscoreConfig, TrackscoreServer

OUR_CONFIGS = ROOT / "deploy/nemo-gym/resources_servers/trackscore/configs"
CONFIGS = sorted(path.stem for path in OUR_CONFIGS.glob("*.yaml"))
# With a rollout's id in front, as under Gym's observability, a request misses the shortcut.
BY_FASTAPI = f"/{ROLLOUT_PATH_PREFIX}/7/verify"


def serve(server_class, config_class, folder, name, **settings):
    (config,) = OmegaConf.to_container(
        OmegaConf.load(folder / f"{name}.yaml")[name].resources_servers
    ).values()
    head = BaseServerConfig(host="127.0.0.1", port=1)
    server = server_class(
        config=config_class(**config | settings, host="127.0.0.1", port=1, name=name),
        server_client=ServerClient(head_server_config=head, global_config_dict=OmegaConf.create()),
    )
    return TestClient(server.setup_webserver())


def ours(name="sav_tracks", **settings):
    return serve(TrackscoreServer, TrackscoreConfig, OUR_CONFIGS, name, **settings)


def verify(http, row, text, path="/verify", **response):
    body = {"responses_create_params": PROMPT, **row, "response": {**make_response(text), **response}}
    reply = http.post(path, content=json.dumps(body), headers={"content-type": "application/json"})
    assert reply.status_code == 200, reply.text
    return reply.json()


def aggregate(http, tasks):
    replies = [
        {**reply, "_ng_task_index": task, "_ng_rollout_index": rollout}
        for task, group in enumerate(tasks)
        for rollout, reply in enumerate(group)
    ]
    return http.post("/aggregate_metrics", json={"verify_responses": replies}).json()


@pytest.mark.parametrize("name", CONFIGS)
def test_every_configuration_serves_every_verifier(name):
    http = ours(name)
    for store in (dict, lambda row: {"ground_truth": json.dumps(row)}):
        for row, text, reward in ROLLOUTS:
            assert verify(http, store(row), text)["reward"] == reward


HALF = {"expected_answer": r"\frac{1}{2}", "data_source": MATH_SOURCE}


@pytest.mark.parametrize(
    ("name", "options", "row", "text", "reward"),
    [
        ("sav_tracks", {}, {"spans": [[0, 4]]}, "<answer>0 to 1</answer>", 0.25),
        ("sav_tracks", {}, HALF, r"\boxed{1/2}", 1),
        ("temporal", {}, {"spans": [[0, 4]], "objects": ["a duck"]}, "<answer>0 to 1</answer>", 0.25),
        ("mcqa", {}, {"expected_answer": "B", "options": [{"B": "b"}], "objects": []}, r"\boxed{B}", 1),
        ("math_with_judge", {}, HALF, r"\boxed{0.50}", 1),
        (
            "math_with_judge",
            {"data_sources": {"ducks": "estimate"}},
            {"expected_answer": "8", "data_source": "ducks"},
            "<answer>6</answer>",
            0.75,
        ),
    ],
    ids=["spans", "a known source", "not objects", "nor here", "Gym's way with MATH", "the user's source"],
)
def test_a_row_that_names_no_verifier(name, options, row, text, reward):
    assert verify(ours(name, client=options), row, text)["reward"] == reward


@pytest.mark.parametrize("option", CLIENT_OPTIONS)
def test_the_clients_options_apply(option):
    value, text, reward = CLIENT_OPTIONS[option]
    assert verify(ours(client={option: value}), BOX_ROW, text, output=unsplit(text))[
        "reward"
    ] == pytest.approx(reward)


def test_a_verifiers_figures_are_averaged():
    http = ours("math_with_judge")
    (sample,) = [sample for sample in SAMPLES if sample.name == "plug-in"]
    metrics = aggregate(http, [[verify(http, sample.row, text) for text in sample.rewards]])
    assert metrics["agent_metrics"]["mean/figures/exact"] == 0.5


@pytest.mark.parametrize("name", CONFIGS)
def test_the_shortcut_and_fastapi_give_the_agent_the_same_reply(name):
    http = ours(name)
    for row, text, _ in [*ROLLOUTS, (INVALID_ROW, "?", None), ({**BOX_ROW, "reward": 7}, "\u00e9", None)]:
        for ids in ({}, {"_ng_rollout_id": "7", "_ng_task_index": 3}):
            quick, slow = (verify(http, row | ids, text, path) for path in ("/verify", BY_FASTAPI))
            # Only pydantic fills in the defaults, so the two did take different ways.
            assert "usage" in slow["response"] and "usage" not in quick["response"]
            assert as_the_agent_reads(quick) == as_the_agent_reads(slow)


def as_the_agent_reads(reply):
    return reply | BaseVerifyResponse.model_validate(reply).model_dump(mode="json")


def test_rollouts_of_one_row_travel_as_one_group_whatever_their_numbers(monkeypatch):
    sizes, submit = [], BaseClient._submit
    monkeypatch.setattr(BaseClient, "_submit", lambda *call: sizes.append(len(call[2])) or submit(*call))
    rollouts = [make_response(PERFECT_BOX), make_response("") | {"status": "failed"}, make_response(HALF_BOX)]
    row = {"responses_create_params": PROMPT, **BOX_ROW}
    bodies = [
        {**row, "_ng_rollout_index": index, "_rowidx": index, "response": response}
        for index, response in enumerate(rollouts)
    ]

    async def post_together():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(ours().app), base_url="http://gym"
        ) as http:
            return await asyncio.gather(*(http.post("/verify", json=body) for body in bodies))

    replies = [reply.json() for reply in asyncio.run(post_together())]
    assert [(reply["_ng_rollout_index"], reply["reward"], reply["mask_sample"]) for reply in replies] == [
        (0, 1, False),
        (1, 0, True),
        (2, 0.5, False),
    ]
    assert sizes == [2]


def test_the_start_of_a_body_is_parsed_once_for_all_its_rollouts(monkeypatch):
    parsed, parse, http = [], _gym_shortcut._parse, ours()
    monkeypatch.setattr(_gym_shortcut, "_parse", lambda text: parsed.append(text) or parse(text))
    # The id looks like a large float, which only FastAPI's parser would read in full.
    row = {**BOX_ROW, "uuid": "7e100-only-here"}
    replies = [verify(http, row | {"_ng_rollout_index": index}, HALF_BOX) for index in range(3)]
    assert [(reply["_ng_rollout_index"], reply["reward"]) for reply in replies] == [
        (0, 0.5),
        (1, 0.5),
        (2, 0.5),
    ]
    assert sum(b"only-here" in text for text in parsed) == 1
    assert "usage" not in replies[0]["response"]


@pytest.mark.parametrize(
    "names",
    [
        ("response", "responses_create_params", "task", "objects", "format_weight"),
        ("responses_create_params", "task", "objects", "response", "format_weight"),
        ("responses_create_params", "task", "objects", "_rowidx", "format_weight", "response"),
        ("responses_create_params", "metadata", "task", "objects", "format_weight", "response"),
        ("responses_create_params", "task", "objects", "response", "format_weight", "metadata"),
    ],
)
def test_the_order_of_a_bodys_fields_changes_nothing(names):
    http, nested = ours(), {"_rowidx": 0, "response": {"a": 1, "response": {}}}
    for weight, reward in ((0, 0.5), (0.5, 0.75)):
        fields = {"responses_create_params": PROMPT, "response": make_response(HALF_BOX), **BOX_ROW}
        fields |= {"format_weight": weight, "_rowidx": 3, "metadata": nested}
        body = {name: fields[name] for name in names}
        reply = http.post("/verify", content=json.dumps(body)).json()
        assert reply.items() >= {**body, "reward": reward}.items()


def test_a_gold_beyond_64_bits_keeps_its_digits():
    gold, http = 2**70 + 1, ours("math_with_judge")
    row = {"verifier": "math", "expected_answer": gold}
    replies = [verify(http, row, rf"\boxed{{{answer}}}") for answer in (gold, gold - 1)]
    assert [(reply["reward"], reply["expected_answer"]) for reply in replies] == [(1, gold), (0, gold)]


@pytest.mark.parametrize("body", ["", "{", "[]", "7", "{}", '{"responses_create_params": {}, "response": 7}'])
def test_a_body_that_is_no_rollout_is_refused(body):
    assert (
        ours().post("/verify", content=body, headers={"content-type": "application/json"}).status_code == 422
    )


def test_the_reply_echoes_the_request_and_has_the_tracking_figures(client):
    frame = {
        "type": "input_image",
        "image_url": "data:image/jpeg;base64," + "A" * 6_000_000,
        "detail": "auto",
    }
    row = {
        **BOX_ROW,
        "metadata": {"video": "7"},
        "responses_create_params": {"input": [{"role": "user", "content": [frame]}]},
    }
    reply = verify(ours(), row, HALF_BOX)

    assert reply["responses_create_params"]["input"][0]["content"] == [frame]
    assert reply["response"]["output"][-1]["content"][0]["text"] == HALF_BOX
    figures = client.score(BOX_ROW, [HALF_BOX], details=True)[0].to_dict()
    assert figures["object_scores"] and figures["extracted_answer"]
    expected = {**row, **figures, "mask_sample": False, "failure_kind": None, "failure_reason": None}
    for name in ("error", "reason", "reason_detail", "figures", "responses_create_params"):
        del expected[name]
    # Only rows of parts and judged rows have these.
    assert [expected.pop(name) for name in ("parts", "weighted_parts", "judge_reply")] == [{}, None, None]
    expected["reward_components"] = {"whole": 0.5}
    assert {name: reply[name] for name in reply.keys() - {"response", "responses_create_params"}} == expected


def test_a_rollout_can_be_verified_again():
    http = ours()
    old = verify(http, INVALID_ROW, PERFECT_BOX)
    unmasked = {"instance_config": {"mask_sample": False}}
    assert verify(http, {**old, **BOX_ROW}, HALF_BOX) == verify(http, BOX_ROW, HALF_BOX) | unmasked
    assert http.get("/reverify_mode").json() == "stateless"


def test_a_lone_surrogate_is_scored():
    assert verify(ours(), BOX_ROW, f"\ud800{HALF_BOX}")["reward"] == 0.5


@pytest.mark.parametrize(
    ("row", "cause"), [(INVALID_ROW, INVALID_CAUSE), ({"objects": 7}, "objects"), ({}, "objects")]
)
def test_an_invalid_row_is_masked_and_left_out_of_the_metrics(caplog, row, cause):
    http = ours()
    bad, good = verify(http, row, PERFECT_BOX), verify(http, BOX_ROW, PERFECT_BOX)
    assert (bad["mask_sample"], bad["failure_kind"]) == (True, "trackscore:invalid_row")
    assert cause in bad["failure_reason"] and cause in caplog.text
    assert bad.keys() - row.keys() >= good.keys() - BOX_ROW.keys()
    metrics = aggregate(http, [[bad], [good]])["key_metrics"]
    assert (metrics["mean/reward"], metrics["coverage/masked_rollouts"]) == (1, 1)


def test_the_mask_is_also_where_nemo_rl_reads_it():
    http, given = ours(), {"instance_config": {"seed": 3}}
    assert verify(http, INVALID_ROW, "?")["instance_config"] == {"mask_sample": True}
    assert verify(http, INVALID_ROW | given, "?")["instance_config"] == {"seed": 3, "mask_sample": True}
    assert verify(http, BOX_ROW | given, "?")["instance_config"] == {"seed": 3}


def test_a_failed_response_is_masked_and_not_scored_as_an_empty_answer():
    reply = verify(ours(), BOX_ROW, "", status="failed")
    assert (reply["mask_sample"], "gave no completion" in reply["failure_reason"]) == (True, True)


def test_a_missing_server_fails_the_request():
    with closed_port() as target, pytest.raises(ServerUnavailableError):
        verify(ours(client={"target": target, "timeout_seconds": 0.2}), BOX_ROW, PERFECT_BOX)


def unsplit(text):
    """As from a model's server that has no reasoning parser."""
    return make_response(text)["output"][1:]


@pytest.mark.parametrize("path", ["/verify", BY_FASTAPI])
def test_reasoning_that_was_cut_off_is_not_paid(path):
    http, cut_off = ours(), {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}

    def rewards(*texts, **response):
        return [
            verify(http, SUM_ROW, text, path, output=unsplit(text), **response)["reward"] for text in texts
        ]

    assert rewards(DRAFT, **cut_off) == [0]
    assert rewards(DRAFT, CLOSED, CLOSED, CLOSED, DRAFT) == [1, 1, 1, 1, 0]
    # What a parser has split needs no closing tag.
    assert verify(http, SUM_ROW, PLAIN, path, **cut_off)["reward"] == 1
    filtered = verify(
        http, SUM_ROW, "", path, status="incomplete", incomplete_details={"reason": "content_filter"}
    )
    assert filtered["mask_sample"]


def test_every_case_of_the_defaults_passes():
    http = ours()
    for case in read_jsonl(ROOT / "tests/conformance/defaults.jsonl"):
        text, expect = case.pop("completion"), case.pop("expect")
        reply = verify(http, case, text, output=unsplit(text))
        assert reply["mask_sample"] == ("error" in expect), case["name"]
        assert reply["reward"] == pytest.approx(expect.get("reward", 0)), case["name"]


def test_gyms_string_match_rows_are_scored():
    http = ours("string_match")
    for row in read_jsonl(Path(mcqa.__file__).parents[1] / "string_match/data/example.jsonl"):
        replies = [verify(http, row, rf"\boxed{{{answer}}}") for answer in (row["expected_answer"], "Mars")]
        assert [(reply["reward"], reply["extracted_answer"]) for reply in replies] == [
            (1, row["expected_answer"]),
            (0, "Mars"),
        ]


def test_a_wrong_option_stops_the_start():
    with pytest.raises(ValueError, match="reward_rule"):
        ours(client={"reward_rule": "best"})


def test_the_tracking_metrics_have_the_names_of_sav_tracks():
    http, points = ours(), SAMPLES[0]
    tasks = [[verify(http, points.row, text) for text in points.rewards]]
    tasks.append([verify(http, BOX_ROW, text) for text in ("No idea.", PERFECT_BOX)])
    metrics = aggregate(http, tasks)
    assert metrics["key_metrics"] == {
        "mean/reward": (0.75 + 0.25 + 0 + 1) / 4,
        "pass@1[avg-of-1]/format_ok": 50,
        "pass@1[avg-of-2]/reward": 50,
    }
    figures = metrics["agent_metrics"]
    assert figures["pass@1[avg-of-2]/visibility_acc"] == 75
    assert figures["pass@1[avg-of-2]/in_mask_rate"] == 50
    assert figures["majority@2/reward"] == 75


def test_gyms_own_rows_get_the_rewards_that_gym_gave(original_server):
    http = ours(client={"target": original_server.target})
    for row in read_jsonl(shared("data/nemo-gym/rows.jsonl")):
        texts, expected = row.pop("completions"), row.pop("gym_rewards")
        assert [verify(http, row, text)["reward"] for text in texts] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("module", "server_class", "settings"),
    [
        (mcqa, "MCQAResourcesServer", {}),
        (mcqa, "MCQAResourcesServer", {"grading_mode": "lenient_answer_colon_md"}),
        (math_with_judge, "LibraryJudgeMathResourcesServer", {}),
    ],
    ids=["mcqa", "mcqa with a grading mode", "math_with_judge"],
)
def test_replies_and_metrics_equal_those_of_gyms_server_on_its_example_rows(
    original_server, module, server_class, settings
):
    folder = Path(module.__file__).parent
    classes = getattr(module, server_class), getattr(module, f"{server_class}Config")
    original = ours(folder.name, client={"target": original_server.target}, **settings)
    servers = serve(*classes, folder / "configs", folder.name, **settings), original
    rows = read_jsonl(folder / "data/example.jsonl")
    forms = (r"\boxed{%s}", "Answer: %s", r"\boxed{A}, not %s")
    theirs, mine = (
        [[verify(http, row, form % row["expected_answer"]) for form in forms] for row in rows]
        for http in servers
    )

    assert {reply["reward"] for group in theirs for reply in group} == {0, 1}
    for expected, reply in zip(
        *([reply for group in tasks for reply in group] for tasks in (theirs, mine)), strict=True
    ):
        assert as_the_agent_reads(reply).items() >= as_the_agent_reads(expected).items()
    assert aggregate(servers[1], mine) == aggregate(servers[0], theirs)


def test_rollouts_are_recorded_with_their_prompt_whichever_way_they_come(tmp_path):
    http = ours(client={"record": str(tmp_path / "run")})
    for number, path in enumerate(("/verify", BY_FASTAPI)):
        verify(http, {**BOX_ROW, "_ng_rollout_index": number}, HALF_BOX, path)
    assert rollouts_in(tmp_path / "run") == [(HALF_BOX, 0.5)] * 2
    for group, row in groups_in(tmp_path / "run"):
        assert group.partial and row == {**BOX_ROW, "verifier": "tracks", "responses_create_params": PROMPT}


def test_a_whole_row_is_recorded_with_its_own_prompt(tmp_path):
    own = {"input": [{"role": "user", "content": "Follow the other duck."}]}
    row = {"ground_truth": json.dumps({**BOX_ROW, "responses_create_params": own})}
    verify(ours(client={"record": str(tmp_path / "run")}), row, HALF_BOX)
    assert [row["responses_create_params"] for _, row in groups_in(tmp_path / "run")] == [own]


@pytest.mark.parametrize("path", ["/verify", BY_FASTAPI])
@pytest.mark.parametrize("format_weight", [0, 0.1])
def test_the_components_sum_to_the_reward_and_the_parts_are_averaged_by_name(path, format_weight):
    http, row = ours("parts"), {**GROUNDED, "format_weight": format_weight}
    replies = [verify(http, row, text, path) for text in GROUNDED_ROLLOUTS]
    others = [verify(http, SUM_ROW, r"\boxed{6}", path), verify(http, INVALID_ROW, "?", path)]
    for reply in (*replies, *others):
        # NeMo-RL's own tolerance.
        components = BaseMultiRewardVerifyResponse(**reply).reward_components
        assert sum(components.values()) == pytest.approx(reply["reward"], rel=1e-5, abs=1e-6)
    paid = 1 - format_weight
    assert [replies[1]["reward_components"][name] for name in ("answer", "evidence")] == pytest.approx(
        [0, paid * 2 / 3]
    )
    assert [reply["reward_components"] for reply in others] == [{"whole": 1}, {}]
    assert aggregate(http, [replies])["agent_metrics"]["mean/parts/evidence"] == 0.375


@pytest.mark.parametrize("path", ["/verify", BY_FASTAPI])
def test_gyms_judged_rows_are_judged_with_their_prompt_and_a_failure_is_masked(path):
    judge = MockJudge(lambda call: call.send(400) if "poison" in call.prompt else call.say())
    with judge, Server(*judge.flags()) as server:
        http = ours("equivalence_llm_judge", client={"target": server.target})
        prompt = {"input": [{"role": "user", "content": "What falls?"}]}
        row = {"responses_create_params": prompt, "expected_answer": "rain"}
        replies = [verify(http, row, text, path) for text in ("wet rain", "fog")]
        replies.append(verify(http, {**row, "expected_answer": "poison"}, "fog", path))
    assert [(reply["reward"], reply["mask_sample"]) for reply in replies] == [
        (1, False),
        (0, False),
        (0, True),
    ]
    assert quoted_after("Question", judge.calls[0].prompt) == ["What falls?"]
