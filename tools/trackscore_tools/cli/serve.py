"""trackscore serve"""

import argparse
import logging
import os

from trackscore_server.config import ConfigError, load_config
from trackscore_server.service import log_to_stderr
from trackscore_server.service.security import read_token
from trackscore_server.service.supervisor import StartError, supervise
from trackscore_tools.cli import status
from trackscore_tools.cli.options import name_and_value

# Each flag sets the configuration key that it is named after.
_FLAGS = {
    "host": ("HOST", "the address to listen on (127.0.0.1)"),
    "port": ("PORT", "0 picks a free one (50051)"),
    "workers": ("N", "worker processes (the CPUs available)"),
    "metrics_port": ("PORT", "serve Prometheus metrics here (off)"),
    "token_file": ("FILE", "require this bearer token (or set TRACKSCORE_TOKEN)"),
    "tls.cert_file": ("FILE", "serve TLS with this certificate chain"),
    "tls.key_file": ("FILE", "and this private key"),
    "tls.client_ca_file": ("FILE", "require client certificates signed by these authorities"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE.toml", help="overridden by TRACKSCORE_SERVER_* variables and flags"
    )
    for key, (metavar, text) in _FLAGS.items():
        parser.add_argument(
            "--" + key.replace(".", "-").replace("_", "-"), dest=key, metavar=metavar, help=text
        )
    parser.add_argument(
        "--set",
        type=name_and_value,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any configuration key, as in tracks.reward_rule=idf1; may be repeated",
    )
    parser.add_argument("--check", action="store_true", help="check the configuration and exit")


def run(arguments: argparse.Namespace) -> int:
    flags = dict(arguments.set) | {
        key: value for key in _FLAGS if (value := getattr(arguments, key)) is not None
    }
    log_to_stderr(logging.INFO)
    try:
        config = load_config(arguments.config, environment=os.environ, flags=flags)
        if arguments.check:
            print("the configuration is valid; the files that it names were not opened")
        else:
            supervise(config, read_token=lambda: read_token(config))
    except ConfigError as error:
        raise status.CommandError(error) from None
    except StartError as error:
        raise status.CommandError(error, status.PROBLEM_FOUND) from None
    return status.OK
