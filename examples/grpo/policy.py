"""A language model small enough for one CPU core, with random weights and a vocabulary made here."""

import random
import re
from collections.abc import Sequence
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen2Config, Qwen2ForCausalLM

from examples.grpo import scenes

MAX_ANSWER_TOKENS = 6
# Each token ends in a word or a number and carries the fixed text before it, which keeps sequences short.
_TOKEN = r".*?(?:[0-9]00|circle|square|diamond|left|straight|right|up|level|down|\.|</answer>)"


class Policy:
    def __init__(self) -> None:
        texts = [scene.prompt() for part in scenes.split() for scene in part]
        texts += [scenes.answer([(place, place)] * len(scenes.FRAMES)) for place in scenes.PLACES]
        words = ["<pad>", "<eos>", *sorted({word for text in texts for word in re.findall(_TOKEN, text)})]
        backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}))
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "isolated")
        backend.decoder = decoders.Fuse()
        self.tokenizer: Any = PreTrainedTokenizerFast(
            tokenizer_object=backend, pad_token="<pad>", eos_token="<eos>", padding_side="left"
        )
        self.model: Any = Qwen2ForCausalLM(
            Qwen2Config(
                vocab_size=len(words),
                hidden_size=128,
                intermediate_size=256,
                num_hidden_layers=2,
                num_attention_heads=4,
                num_key_value_heads=4,
                # Above the usual 0.02, so that the prompt has some say in the answer from the start.
                initializer_range=0.05,
                pad_token_id=self.tokenizer.pad_token_id,
                eos_token_id=self.tokenizer.eos_token_id,
            )
        )

    def learn_format(self, prompts: Sequence[str], rng: random.Random, steps: int = 200) -> None:
        """Supervised steps on random answers, so that they can teach nothing about tracking."""
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=5e-4)
        prompt_tokens = len(self.tokenizer(prompts[0]).input_ids)
        for _ in range(steps):
            texts = [rng.choice(prompts) + scenes.random_answer(rng) + "<eos>" for _ in range(32)]
            tokens = self.tokenizer(texts, return_tensors="pt").input_ids
            labels = tokens.clone()
            labels[:, :prompt_tokens] = -100
            self.model(tokens, labels=labels).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    def sample(self, prompts: Sequence[str]) -> list[str]:
        """One answer for each prompt, at temperature 1 as in training."""
        batch = self.tokenizer(list(prompts), return_tensors="pt")
        tokens = self.model.generate(
            **batch, do_sample=True, top_k=0, max_new_tokens=MAX_ANSWER_TOKENS, use_cache=True
        )
        return list(
            self.tokenizer.batch_decode(tokens[:, batch.input_ids.shape[1] :], skip_special_tokens=True)
        )
