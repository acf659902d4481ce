"""A NeMo Gym resources server that forwards to trackscore. deploy/nemo-gym has the files that start it."""

import gc
import json
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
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
from trackscore.integrations._groups import record_in_parts
from trackscore.integrations._gym_environments import ENVIRONMENTS, Environment
from trackscore.integrations._gym_shortcut import PROMPT, Json, Shortcut, row_in
from trackscore.integrations._known_rows import Recent, identity
from trackscore.integrations._merging import Merger
from trackscore.integrations._parts import WHOLE, part_figures
from trackscore.integrations._unfinished import OpeningPrompts

__all__ = ["TrackscoreConfig", "TrackscoreServer"]

# A request parses into hundreds of objects, and Python by default collects after every 2,000 or fewer.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_FAILURE_KIND = "trackscore:invalid_row"
_routed_rows: Recent[tuple[str, Fields]] = Recent()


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
        request = {**body.model_extra, PROMPT: prompt, "response": response}
        outcome = await self._forwarder.outcome(request, identity(row_in(request)))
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
        client = record_in_parts(AsyncClient(on_error="mask", **options))
        self._name, self._environment = config.replaces, ENVIRONMENTS[config.replaces]
        self._router = _Router(self._environment, options.get("agents"), options.get("data_sources"))
        self._overrides = {"grading_mode": config.grading_mode} if config.grading_mode else {}
        self._merger = Merger(client, openings=OpeningPrompts(options), details=True)

    async def outcome(self, request: Json, key: Hashable) -> Json:
        """The fields that the reply adds to the request, or replaces in it. `key` is its row's identity."""
        verifier, row = _routed_rows.get((self._router, key), lambda: self._routed(row_in(request)))
        try:
            text, prompt = response_text(request["response"], verifier=verifier), request[PROMPT]
        except InvalidRowError as error:
            log_masked(str(error), 1)
            score = Score(None, error=str(error))
        else:
            # A row that came whole in `ground_truth` may have a prompt of its own, which then counts.
            asked = {PROMPT: row.get(PROMPT) or prompt}
            score = await self._merger.add(row, text, asked, prompt_id=prompt, key=key)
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
        if masked or request.get("failure_kind") == _FAILURE_KIND:
            given = request.get("instance_config")
            outcome["instance_config"] = {**(given if isinstance(given, dict) else {}), "mask_sample": masked}
        if self._name == "mcqa" and isinstance(gold := request.get("expected_answer"), str):
            outcome["expected_answer"] = gold.strip().upper()
        if self._name == "math_with_judge":
            outcome |= {"library_reward": score.reward, "judge_evaluations": None}
        return outcome

    def _routed(self, row: Fields) -> tuple[str, Fields]:
        """The row's verifier, and the row as the client has to get it."""
        row = {**row, **self._overrides}
        # The client will find the same fault, and let the server count it.
        with suppress(InvalidRowError):
            sample = read_sample(row, self._router)
            # A row that the client routes by itself stays as it is, so that it is refused if it fits two.
            if sample.verifier != self._environment.verifier:
                return sample.verifier, sample.fields
            row = {**sample.fields, "verifier": sample.name}
        return self._environment.verifier, row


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
