"""The server behind `Client.local()`.

It writes "ready ADDRESS" or "failed CAUSE", and ends with its parent.
"""

import argparse
import logging
import os
import signal

from trackscore._transport.targets import DEFAULT_HOST
from trackscore_server import extras, lifeline


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers")
    parser.add_argument("--config")
    arguments = parser.parse_args()
    try:
        extras.require_service()
    except ModuleNotFoundError as error:
        print("failed", extras.install_hint(error.name))
        return

    import msgspec

    from trackscore_server.config import ConfigError, TlsSettings, load_config
    from trackscore_server.service.launch import log_to_stderr
    from trackscore_server.service.port import StartError
    from trackscore_server.service.supervisor import supervise

    log_to_stderr(logging.WARNING)
    lifeline.when_stdin_closes(lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        config = load_config(arguments.config, flags={"workers": arguments.workers})
        # A deployment's file gives the same rewards here, without its ports and certificates.
        config = msgspec.structs.replace(
            config, host=DEFAULT_HOST, port=0, metrics_port=None, tls=TlsSettings(), drain_seconds=0
        )
        supervise(config, on_ready=lambda address: print("ready", address, flush=True))
    except (ConfigError, StartError) as error:
        print("failed", error)


if __name__ == "__main__":
    main()
