"""Runs a command with only loopback and no telemetry: Ray and the hubs' clients call out by default."""

import fcntl
import os
import socket
import struct
import sys

QUIET = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
}
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def has_only_loopback():
    with open("/proc/net/route") as routes:
        return len(routes.readlines()) <= 1


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        os.execvp(
            "unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv[:2], "--inside", *sys.argv[1:]]
        )
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    os.execvpe(sys.argv[2], sys.argv[2:], environment | QUIET)
