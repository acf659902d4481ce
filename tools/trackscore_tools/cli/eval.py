"""trackscore eval"""

import argparse
import asyncio
import json
import math
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from trackscore import Client
from trackscore._rows import Encoder
from trackscore_tools.asking.dispatch import RequestSender
from trackscore_tools.asking.endpoint import (
    KEY_VARIABLE,
    Endpoint,
    RequestFailed,
    SamplingParams,
    UnknownExtraField,
)
from trackscore_tools.asking.output import CannotResume, open_answers
from trackscore_tools.asking.prompts import EvalRow, eval_rows, find_faults
from trackscore_tools.cli import options, status, summaries
from trackscore_tools.cli.options import check_files, positive
from trackscore_tools.cli.progress import RequestProgress, warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.records import Json, Record, read_records
from trackscore_tools.runs.rollouts import read_rollout, score_records
from trackscore_tools.runs.summary import RulesInForce, Summary
from trackscore_tools.runs.tables import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="ROWS", help="rows with prompts, as build writes; - is standard input"
    )
    parser.add_argument(
        "--endpoint",
        required=True,
        type=_base_url,
        metavar="URL",
        help=f"an OpenAI-compatible server, such as http://127.0.0.1:8000/v1; its key goes in {KEY_VARIABLE}",
    )
    parser.add_argument("--model", required=True, metavar="NAME", help="as the server knows it")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="one JSON line an answer; resumed if it exists"
    )
    group = parser.add_argument_group("requests")
    for flag, kind, default, metavar, meaning in (
        ("--samples", positive, 1, "K", "answers to each row"),
        ("--max-tokens", positive, 2048, "N", "in an answer"),
        ("--temperature", _number(0, math.inf), 1.0, "T", "0 is greedy"),
        ("--top-p", _number(0, 1), 1.0, "P", "the share of probability that is sampled from"),
        ("--seed", int, 0, "N", "from which each request gets its own"),
        ("--concurrency", positive, 8, "N", "the most requests in flight"),
        ("--request-timeout", positive, 600, "SECONDS", "for one reply, its time in the queue included"),
    ):
        group.add_argument(flag, type=kind, default=default, metavar=metavar, help=f"{meaning} (%(default)s)")
    group.add_argument(
        "--extra-body",
        type=_extra_body,
        default={},
        metavar="JSON",
        help="an object of more fields for each request, in which null removes a field",
    )
    summaries.add_arguments(parser)
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file, arguments.output, *summaries.files(arguments))
    _check_output(arguments.output)
    sampling = SamplingParams(**{name: getattr(arguments, name) for name in SamplingParams.__annotations__})
    endpoint = Endpoint(
        arguments.endpoint, sampling, key=_key(), timeout_seconds=arguments.request_timeout, warn=warn
    )
    encoder, records = options.encoder(arguments), _rereadable(arguments.file)
    folders = [Path(arguments.file).parent, Path()]

    with summaries.summarizing(arguments, encoder) as summary, options.connect(arguments) as client:
        digests, wanted = set(), set()
        faults = find_faults(records(), client, encoder, folders)
        for fault, row, record in zip(faults, eval_rows(records()), records(), strict=True):
            digests.add(row.digest)
            if fault:
                warn(f"line {row.line}: {fault}")
                summary.add_unasked(read_rollout(record, encoder))
            else:
                wanted.add(row.digest)
        if not wanted:
            raise CommandError("the file has no row that can be asked", status.PROBLEM_FOUND)

        def rows() -> Iterable[EvalRow]:
            return (row for row in eval_rows(records()) if row.digest in wanted)

        try:
            with open_answers(arguments.output, sampling, digests) as answers:
                done = sum(key in wanted and sample < arguments.samples for key, sample in answers.answered)
                with closing(RequestProgress(done=done, total=len(wanted) * arguments.samples)) as progress:
                    _ask(RequestSender(rows, endpoint, answers, folders, progress.add), arguments)
                return _summarize(arguments, client, encoder, summary, invalid_rows=len(digests - wanted))
        except CannotResume as error:
            raise CommandError(f"cannot resume: {error}. Name another file with -o") from None


def _ask(sender: RequestSender, arguments: argparse.Namespace) -> None:
    def kept() -> str:
        return f"Answers kept in {arguments.output}: {len(sender.output.answered):,}. Run again to resume."

    try:
        asyncio.run(sender.run(samples=arguments.samples, concurrency=arguments.concurrency))
    except UnknownExtraField as failure:
        raise CommandError(failure) from None
    except RequestFailed as failure:
        warn(kept())
        raise CommandError(
            f"stopped, since the endpoint does not answer (check --endpoint, --model and {KEY_VARIABLE}): "
            f"{failure}",
            status.SERVER_FAILED,
        ) from None
    except KeyboardInterrupt:
        warn(kept())
        raise


def _summarize(
    arguments: argparse.Namespace, client: Client, encoder: Encoder, summary: Summary, *, invalid_rows: int
) -> int:
    """Scores the output as `score` would."""
    answers, failed, cut_off = 0, 0, 0
    rules = RulesInForce(encoder)
    for item in score_records(client, read_records(arguments.output), encoder):
        summary.add(item, client.server_defaults)
        rules.add(item, client.server_defaults)
        answered = "completion" in item.record.fields
        answers, failed = answers + answered, failed + (not answered)
        cut_off += item.record.fields.get("finish_reason") == "length"
        if answered and item.error:
            warn(f"{arguments.output}, line {item.record.line}: {item.error}")
    print(as_text(summary), *rules.lines(), sep="\n")
    own_limit = arguments.extra_body.keys() & {"max_tokens", "max_completion_tokens"}
    limit = "the token limit" if own_limit else f"--max-tokens {arguments.max_tokens}"
    print(f"answers: {answers:,}, of which cut off at {limit}: {cut_off:,}")
    if failed:
        print(f"failed requests, left out of the rewards: {failed:,}. Run again to retry them")
    if invalid_rows:
        print(f"invalid rows, not asked: {invalid_rows:,}")
    if not answers:
        return status.SERVER_FAILED
    return status.PROBLEM_FOUND if invalid_rows or summary.all.invalid_rows else status.OK


def _rereadable(file: str) -> Callable[[], Iterable[Record]]:
    if file != "-" and os.path.isfile(file):
        return lambda: read_records(file)
    held = list(read_records(file))
    return lambda: held


def _check_output(output: str) -> None:
    special = output == "-" or (os.path.exists(output) and not os.path.isfile(output))
    if special or output.lower().endswith((".gz", ".parquet")):
        raise CommandError("-o must be a plain JSON Lines file, since answers are added to it as they come")


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise CommandError(f"{KEY_VARIABLE} has a character that an HTTP header cannot hold")
    return key


def _base_url(text: str) -> str:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and text.isprintable():
            return text.rstrip("/").removesuffix("/chat/completions")
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("it must be a base URL, such as http://127.0.0.1:8000/v1")


def _extra_body(text: str) -> Json:
    try:
        fields = json.loads(text)
        # Python reads NaN, and lone surrogates, which no request can hold.
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise argparse.ArgumentTypeError('it must be a JSON object, such as {"top_k": 20}')
    if "messages" in fields or fields.get("stream") or fields.get("n") not in (None, 1):
        raise argparse.ArgumentTypeError(
            "it cannot set messages, stream or n: each request asks for one whole answer (see --samples)"
        )
    return fields


def _number(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (math.isfinite(value := float(text)) and low <= value <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not from {low} to {high}")
        return value

    return number
