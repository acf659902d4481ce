# Takes the place of Gym's equivalence_llm_judge server, under the same names. The trackscore server needs a judge.
equivalence_llm_judge:
  resources_servers:
    trackscore:
      entrypoint: app.py
      domain: knowledge
      description: Open questions, scored by a trackscore server's judge
      replaces: equivalence_llm_judge
      # Arguments of trackscore.AsyncClient. A null target means TRACKSCORE_TARGET.
      client:
        target: null
        # One failed request ends a collection, so wait out a restart.
        timeout_seconds: 300

equivalence_llm_judge_simple_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: equivalence_llm_judge}
      model_server: {type: responses_api_models, name: policy_model}

equivalence_llm_judge_environment_server:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: equivalence_llm_judge_simple_agent}
