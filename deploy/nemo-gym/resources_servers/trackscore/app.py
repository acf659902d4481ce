"""What NeMo Gym runs to start the resources server."""

from nemo_gym.server_utils import is_nemo_gym_fastapi_entrypoint

from trackscore.integrations.nemo_gym import TrackscoreServer

if __name__ == "__main__":
    TrackscoreServer.run_webserver()
elif is_nemo_gym_fastapi_entrypoint(__file__):
    # With num_workers above 1, each of uvicorn's workers imports this file.
    app = TrackscoreServer.run_webserver()
