# Takes the place of Gym's mcqa server, under the same names.
mcqa:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: knowledge
      description: Multiple-choice questions, scored by a trackscore server
      replaces: mcqa
      grading_mode: null
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

mcqa_simple_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: mcqa}
      model_server: {type: responses_api_models, name: policy_model}

mcqa_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: mcqa_simple_agent}
