import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.client.integrations.samples import HALF_BOX, INVALID_CAUSE, INVALID_ROW, PERFECT_BOX, ROLLOUTS
from tests.support.rows import BOX_ROW
from trackscore import InvalidRowError, TrackscoreError
from trackscore.integrations.openrlhf import Reward, response_in, reward_func

IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
YOUR_TURN = "<|im_end|>\n<|im_start|>assistant\n"
PROMPTS = {
    "chat": f"<|im_start|>user\n{IMAGE}Follow the cafe\u0301 sign. Answer as {PERFECT_BOX} .{YOUR_TURN}",
    "worked example": f"<|im_start|>user\n{IMAGE}{YOUR_TURN}{PERFECT_BOX}<|im_end|>\n{IMAGE}{YOUR_TURN}",
    "example last": f"Follow the sign in {IMAGE}, and answer as {PERFECT_BOX}",
}
DECODINGS = {
    "same": lambda prompt: prompt,
    "start token": lambda prompt: f"<s> {prompt}",
    "images expanded": lambda prompt: prompt.replace("<|image_pad|>", "<|image_pad|>" * 500),
    "start cut off": lambda prompt: prompt[20:],
    "normalised": lambda prompt: unicodedata.normalize("NFC", prompt).lower(),
    "respaced": lambda prompt: prompt.replace("|>", "|> ").replace(" .", ".").replace("\n", " "),
}


@pytest.mark.parametrize("decode", DECODINGS.values(), ids=DECODINGS)
@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
@pytest.mark.parametrize(("response", "reward"), [("", 0), ("No idea.", 0), (HALF_BOX, 0.5)])
def test_the_prompts_example_is_never_scored(prompt, decode, response, reward):
    query = f"{decode(prompt)}{response}<|im_end|>"
    assert reward_func([query], [prompt], [json.dumps(BOX_ROW)])["rewards"] == reward


@given(
    st.sampled_from(list(PROMPTS.values())),
    st.sampled_from(list(DECODINGS.values())),
    st.lists(st.text() | st.sampled_from([YOUR_TURN, HALF_BOX, "\ufb01", "\u0301"])).map("".join),
)
def test_the_response_comes_back_whole_whatever_it_repeats(prompt, decode, response):
    found = response_in(f"{decode(prompt)}{response}", prompt=prompt)
    assert found.lstrip() == response.lstrip()


def test_a_query_without_the_prompts_end_is_an_error(caplog):
    with pytest.raises(TrackscoreError, match="cannot be told from the prompt"):
        reward_func([f"Answer as {PERFECT_BOX} <unk>. No."], [f"Answer as {PERFECT_BOX} \u2192."], [BOX_ROW])
    assert "NO REWARD" in caplog.text


@pytest.mark.parametrize(
    "end", ["", "<|im_end|>", "</s>", "<end_of_turn>", "<\uff5cend\u2581of\u2581text\uff5c>"]
)
def test_every_verifier_sees_the_response_without_its_end_token(end):
    score = Reward()
    for row, text, reward in ROLLOUTS:
        result = score([f"Go: {text}{end}"], ["Go: "], [json.dumps(row)])
        assert result["rewards"] == result["scores"] == reward
        assert list(result["extra_logs"]) == ["format_ok", "visibility_accuracy", "has_targets"]


def test_options_name_a_verifier_for_plain_labels_and_an_unusual_end_token():
    assert (
        Reward(verifier="math", end_tokens=["[END]"])([r"2+2? \boxed 4[END]"], ["2+2?"], ["4"])["rewards"]
        == 1
    )


@pytest.mark.parametrize(("label", "cause"), [(INVALID_ROW, INVALID_CAUSE), ("", "no verifier fits")])
def test_an_invalid_label_is_raised_and_logged(caplog, label, cause):
    with pytest.raises(InvalidRowError, match=cause):
        reward_func([f"Go: {PERFECT_BOX}"], ["Go: "], [label])
    assert cause in caplog.text
