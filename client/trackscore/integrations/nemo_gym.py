"""A NeMo Gym resources server that forwards to trackscore. deploy/nemo-gym has the files that start it."""

import gc
import json
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Literal

from nemo_gym.base_resources_server import (
    BaseResourcesServerConfig,
    BaseVerifyRequest,
    BaseVerifyResponse,
    ReverifyMode,
    SimpleResourcesServer,
)
from nemo_gym.reward_profile import compute_pass_majority_metrics, highest_k_metrics
from nemo_gym.telemetry.setup import get_telemetry

from trackscore import AsyncClient, InvalidRowError, Score
from trackscore._rows import values
from trackscore._rows.completions import response_text
from trackscore._rows.routing import Router
from trackscore._rows.samples import read_sample
from trackscore._rows.values import Fields
from trackscore.integrations._adapter import client_options, log_masked
from trackscore.integrations._groups import Merger, record_in_parts
from trackscore.integrations._gym_environments import ENVIRONMENTS, Environment
from trackscore.integrations._gym_shortcut import Json, Shortcut
from trackscore.integrations._parts import WHOLE, part_figures
from trackscore.integrations._unfinished import OpeningPrompts, row_key

__all__ = ["TrackscoreConfig", "TrackscoreServer"]

# Gym's agents post a group's rollouts as they finish. Those that finish together come within this time.
_GATHER_SECONDS = 0.001
# A request parses into hundreds of objects, and Python by default collects after every 2,000 or fewer.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_FAILURE_KIND = "trackscore:invalid_row"
_PROMPT = "responses_create_params"
# `_rowidx` is NeMo-RL's and `_ng_...` are Gym's. They number the rollouts, and would keep a group apart.
_NOT_THE_ROW = (_PROMPT, "response", "capture_rollout_id", "_rowidx")
_GYM_PREFIX = "_ng_"


class TrackscoreConfig(BaseResourcesServerConfig):  # type: ignore[misc]
    REVERIFY_MODE: ClassVar[ReverifyMode] = ReverifyMode.STATELESS

    replaces: Literal[
        "sav_tracks",
        "temporal",
        "mcqa",
        "math_with_judge",
        "string_match",
        "equivalence_llm_judge",
        "caption",
        "parts",
    ] = "sav_tracks"
    """Whose reply fields and metrics to give, and the verifier for rows that name none."""
    grading_mode: str | None = None
    """Overrides that of every multiple-choice row."""
    client: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Arguments of `AsyncClient`."""


class _VerifyRequest(BaseVerifyRequest):  # type: ignore[misc]
    # The row stays untyped: a 422 would end the whole collection over one bad row.
    model_config: ClassVar[Any] = {"extra": "allow"}


class _VerifyResponse(BaseVerifyResponse):  # type: ignore[misc]
    model_config: ClassVar[Any] = {"extra": "allow"}


class TrackscoreServer(SimpleResourcesServer):  # type: ignore[misc]
    """Masks a group that cannot be scored. A server or judge that stays away is a 500, which ends the run."""

    ray_enabled = False
    config: TrackscoreConfig

    @cached_property
    def _forwarder(self) -> "_Forwarder":
        return _Forwarder(self.config)

    def setup_webserver(self) -> Any:
        # A wrong option must stop the start, and not the first rollout.
        outcome = self._forwarder.outcome
        app = super().setup_webserver()
        # Gym's traces come from the layers that the shortcut skips.
        if get_telemetry() is None:
            # `add_middleware` would put it inside the middleware that Gym adds later.
            build = app.build_middleware_stack
            app.build_middleware_stack = lambda: Shortcut(build(), outcome)
        # The collector would otherwise walk all of Gym's libraries several times a step.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        return app

    async def verify(self, body: _VerifyRequest) -> _VerifyResponse:
        """Gets the requests that the shortcut passes on."""
        response = body.response.model_dump(include={"output", "status", "error", "incomplete_details"})
        prompt = body.responses_create_params.model_dump(exclude_unset=True)
        outcome = await self._forwarder.outcome({**body.model_extra, _PROMPT: prompt, "response": response})
        # Our fields win, since a rollout that is verified again arrives with its old score.
        reply = _VerifyResponse(**{**dict(body), **outcome})
        # Gym cannot write a lone surrogate back, and a completion must never be an error.
        text = json.dumps(reply.model_dump(by_alias=True), ensure_ascii=False)
        return _VerifyResponse(**json.loads(values.sendable(text)))

    def compute_metrics(self, tasks: list[list[dict[str, Any]]]) -> Any:
        fields = ENVIRONMENTS[self.config.replaces].scores

        def scores(reply: dict[str, Any]) -> dict[str, float]:
            return {name: reply[field] for name, field in fields.items() if reply.get(field) is not None}

        return compute_pass_majority_metrics(tasks, score_fn=scores, answer_key="extracted_answer")[0]

    def get_key_metrics(self, agent_metrics: dict[str, Any]) -> dict[str, Any]:
        original = ENVIRONMENTS[self.config.replaces]
        chosen = {name: agent_metrics[name] for name in original.key_metrics if name in agent_metrics}
        for pattern, names in original.key_metrics_at_highest_k.items():
            chosen |= highest_k_metrics(agent_metrics, pattern, score_names=names)
        return chosen


class _Forwarder:
    """Sends requests on to trackscore. It is not part of the server, whose attributes pydantic makes slow."""

    def __init__(self, config: TrackscoreConfig) -> None:
        options = client_options(config.client)
        self._client = record_in_parts(AsyncClient(on_error="mask", **options))
        self._name, self._environment = config.replaces, ENVIRONMENTS[config.replaces]
        self._router = _Router(self._environment, options.get("agents"), options.get("data_sources"))
        self._overrides = {"grading_mode": config.grading_mode} if config.grading_mode else {}
        self._openings = OpeningPrompts(options)
        self._merger: Merger[Json, Score] = Merger(
            self._client, self._score_group, _GATHER_SECONDS, partial(read_sample, router=self._router)
        )

    async def outcome(self, request: Json) -> Json:
        """The fields that the reply adds to the request, or replaces in it."""
        row = {k: v for k, v in request.items() if k not in _NOT_THE_ROW and not k.startswith(_GYM_PREFIX)}
        score = await self._merger.add(row, request, {_PROMPT: request[_PROMPT]})
        masked = score.error is not None
        # Gym's schema has no reply without a number; `mask_sample` is what tells it to ignore this one.
        score.reward = score.reward or 0.0
        outcome = {
            "reward": score.reward,
            "mask_sample": masked,
            "failure_kind": _FAILURE_KIND if masked else None,
            "failure_reason": score.error,
            **{name: getattr(score, name) for name in self._environment.reply},
            # Gym averages the numbers at the top level only. The prefix keeps them off the row's fields.
            **{f"figures/{name}": value for name, value in score.figures.items()},
            **part_figures(score),
            # NeMo-RL insists that these sum to the reward.
            "reward_components": {} if masked else score.weighted_parts or {WHOLE: score.reward},
        }
        # NeMo-RL looks for the mask here. If we set it on an earlier try, it may have to go.
        if masked or row.get("failure_kind") == _FAILURE_KIND:
            given = row.get("instance_config")
            outcome["instance_config"] = {**(given if isinstance(given, dict) else {}), "mask_sample": masked}
        if self._name == "mcqa" and isinstance(gold := row.get("expected_answer"), str):
            outcome["expected_answer"] = gold.strip().upper()
        if self._name == "math_with_judge":
            outcome |= {"library_reward": score.reward, "judge_evaluations": None}
        return outcome

    async def _score_group(self, row: Fields, requests: list[Json], step: int | None) -> list[Score]:
        row = {**row, **self._overrides}
        verifier = self._environment.verifier
        # The client will find the same fault, and let the server count it.
        with suppress(InvalidRowError):
            sample = read_sample(row, self._router)
            verifier, row = sample.verifier, sample.fields
            # A row that the client routes by itself stays as it is, so that it is refused if it fits two.
            if verifier == self._environment.verifier:
                row = {**row, "verifier": sample.name}
        texts, scores = {}, {}
        for index, request in enumerate(requests):
            try:
                texts[index] = response_text(request["response"], verifier=verifier)
            except InvalidRowError as error:
                scores[index] = Score(None, error=str(error))
        if texts:
            # Gym passes the prompt as it was before the chat template.
            key, prompts = cache(lambda: row_key(row)), [requests[index][_PROMPT] for index in texts]
            marked = self._openings.marked([*texts.values()], lambda i: (key(), row_key(None, prompts[i])))
            scored = await self._client.score(row, marked, details=True, step=step)
            scores.update(zip(texts, scored, strict=True))
        for cause, count in Counter(score.error for score in scores.values() if score.error).items():
            log_masked(cause, count)
        return [scores[index] for index in range(len(requests))]


class _Router(Router):
    """The client's rule, except that a row which Gym's own server would score keeps that server's verifier.

    So under `math_with_judge`, a row whose `data_source` is MATH is still a `numeric` one. Only its
    own `verifier`, or the user's `agents` and `data_sources`, can say otherwise.
    """

    def __init__(
        self, environment: Environment, agents: dict[str, str] | None, data_sources: dict[str, str] | None
    ) -> None:
        super().__init__(agents=agents, data_sources=data_sources)
        self._environment, self._built_in = environment, Router()

    def find(self, row: Fields) -> str:
        found = super().find(row)
        is_chosen = values.get(row, "verifier") is not None or found != self._built_in.find(row)
        is_gyms = values.get(row, self._environment.truth) is not None
        return found if found and (is_chosen or not is_gyms) else self._environment.verifier
