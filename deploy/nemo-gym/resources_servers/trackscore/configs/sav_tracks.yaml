# Takes the place of Gym's sav_tracks server, under the same names.
sav_tracks:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: other
      description: Tracking points and boxes through video, scored by a trackscore server
      replaces: sav_tracks
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

sav_pt_tracks_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: sav_tracks}
      model_server: {type: responses_api_models, name: policy_model}

sav_pt_tracks_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: sav_pt_tracks_agent}

sav_box_tracks_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: sav_tracks}
      model_server: {type: responses_api_models, name: policy_model}

sav_box_tracks_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: sav_box_tracks_agent}

sav_ref_tracks_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: sav_tracks}
      model_server: {type: responses_api_models, name: policy_model}

sav_ref_tracks_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: sav_ref_tracks_agent}
