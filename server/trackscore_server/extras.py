"""Says which extra to install. It must import nothing that an extra brings."""

from importlib.util import find_spec

_SERVICE_MODULES = (
    "aiohttp",
    "grpc_health",
    "grpc_reflection",
    "loky",
    "msgspec",
    "numpy",
    "prometheus_client",
    "scipy",
    "tqdm",
)


def install_hint(module: str | None) -> str:
    return (
        f"the server extra is not installed (no module named {module}). "
        'Run `pip install ".[server]"` in the trackscore checkout'
    )


def require_service() -> None:
    """Raises `ModuleNotFoundError` now, for what a worker would fail to import later."""
    for module in _SERVICE_MODULES:
        if not find_spec(module):
            raise ModuleNotFoundError(module, name=module)
