# Takes the place of Gym's math_with_judge server, under the same names.
math_with_judge:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: math
      description: Boxed answers without a judge model, scored by a trackscore server
      replaces: math_with_judge
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

math_with_judge_simple_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: math_with_judge}
      model_server: {type: responses_api_models, name: policy_model}

math_with_judge_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: math_with_judge_simple_agent}
