# For rows of parts, such as a question with its evidence.
parts:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: knowledge
      description: Rewards made of named parts, scored by a trackscore server
      replaces: parts
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

parts_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: parts}
      model_server: {type: responses_api_models, name: policy_model}

parts_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: parts_agent}
