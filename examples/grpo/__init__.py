"""GRPO on a CPU with rewards from trackscore: `make example`. See docs/example.md."""

import os

# Set before the libraries are imported: nothing is downloaded, and nothing is reported.
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
