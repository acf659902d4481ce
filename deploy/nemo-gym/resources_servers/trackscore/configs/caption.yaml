# For caption rows. The trackscore server needs a judge.
caption:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: knowledge
      description: Captions, from which a trackscore server's judge answers questions
      replaces: caption
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

caption_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: caption}
      model_server: {type: responses_api_models, name: policy_model}

caption_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: caption_agent}
