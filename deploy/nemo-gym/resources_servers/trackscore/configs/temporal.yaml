# For the rows that ask when something happens in a video. Gym has no such server of its own.
temporal:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: other
      description: Finding when something happens in a video, scored by a trackscore server
      replaces: temporal
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

temporal_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: temporal}
      model_server: {type: responses_api_models, name: policy_model}

temporal_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: temporal_agent}
