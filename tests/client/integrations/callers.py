"""Calls each adapter as its trainer does: with one column of labels, the policy's texts, and options."""

import asyncio
import importlib.util
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

from trackscore.integrations import openrlhf, slime, swift, trl, verl


@cache
def easyr1_module():
    """EasyR1 splits the setting at its last colon, and runs the file under a name of its own."""
    setting = subprocess.check_output([sys.executable, "-m", "trackscore.integrations.easyr1"], text=True)
    path, _, name = setting.strip().rpartition(":")
    spec = importlib.util.spec_from_file_location("custom_reward_fn", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, getattr(module, name)


def easyr1_results(labels, texts, **options):
    inputs = [
        {"response": text, "response_length": len(text), "ground_truth": label}
        for label, text in zip(labels, texts, strict=True)
    ]
    return easyr1_module()[1](inputs, **options)


def slime_sample(label, text, **metadata):
    """slime leaves the end token on the response."""
    return SimpleNamespace(prompt="Go.", response=f"{text}<|im_end|>", label=label, metadata=metadata)


def together(calls):
    async def gather():
        return await asyncio.gather(*calls)

    return asyncio.run(gather())


def by_trl(labels, texts, **options):
    return trl.Reward(**options)(completions=texts, ground_truth=labels)


def by_verl(labels, texts, **options):
    calls = [verl.compute_score("any", *pair, **options) for pair in zip(texts, labels, strict=True)]
    return [result["score"] for result in together(calls)]


def by_openrlhf(labels, texts, **options):
    reward, pairs = openrlhf.Reward(**options), zip(labels, texts, strict=True)
    return [reward([f"Go: {text}"], ["Go: "], [label])["rewards"] for label, text in pairs]


def by_easyr1(labels, texts, **options):
    return [result["overall"] for result in easyr1_results(labels, texts, **options)]


def by_swift(labels, texts, **options):
    ids = [f"request {index}" for index in range(len(texts))]
    return swift.Trackscore(args=None, **options)(texts, ground_truth=labels, request_id=ids)


def by_slime(labels, texts, **options):
    args = SimpleNamespace(trackscore=options)
    return together([slime.reward(args, slime_sample(*pair)) for pair in zip(labels, texts, strict=True)])


CALLERS = [by_trl, by_verl, by_openrlhf, by_easyr1, by_swift, by_slime]
