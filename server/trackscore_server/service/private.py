"""The server behind `Client.local()`."""

import argparse
import logging

from trackscore._protocol.targets import DEFAULT_HOST
from trackscore._protocol.wire import FAILED
from trackscore_server import extras


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers")
    parser.add_argument("--config")
    arguments = parser.parse_args()
    try:
        extras.require_service()
    except ModuleNotFoundError as error:
        print(FAILED, extras.install_hint(error.name))
        return

    import msgspec

    from trackscore_server.config import Config, TlsSettings, load_config
    from trackscore_server.service.hosted import serve_for_parent

    def load() -> Config:
        config = load_config(arguments.config, flags={"workers": arguments.workers})
        # A deployment's file gives the same rewards here, without its ports and certificates.
        return msgspec.structs.replace(
            config, host=DEFAULT_HOST, port=0, metrics_port=None, tls=TlsSettings(), drain_seconds=0
        )

    serve_for_parent(load, token=None, log_level=logging.WARNING)


if __name__ == "__main__":
    main()
