# Takes the place of Gym's string_match server, under the same names.
string_match:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: knowledge
      description: Questions with a word or a phrase for an answer, scored by a trackscore server
      replaces: string_match
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

string_match_simple_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: string_match}
      model_server: {type: responses_api_models, name: policy_model}

string_match_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: string_match_simple_agent}
