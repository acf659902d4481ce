# For `promtool test rules`. Series have a sample a minute: "0+10x5" is 0, 10, ... 50.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: one invalid row or fault alerts, for five minutes
    interval: 1m
    input_series:
      - {series: 'trackscore_invalid_rows_total{verifier="tracks"}', values: 0x9 1x20}
      - {series: 'trackscore_invalid_rows_total{verifier="math"}', values: 0x30}
      - {series: 'trackscore_server_faults_total{verifier="math"}', values: 0x9 1x20}
      - {series: 'trackscore_unjudged_groups_total{verifier="judge"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: TrackscoreJudgeFailing, eval_time: 9m}
      - alertname: TrackscoreJudgeFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, verifier: judge}
            exp_annotations: {summary: The judge gave no verdict for some judge groups. The clients' logs have the cause.}
      - {alertname: TrackscoreInvalidRows, eval_time: 9m}
      - alertname: TrackscoreInvalidRows
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, verifier: tracks}
            exp_annotations: {summary: Some tracks rows got no reward. Run trackscore audit on the dataset.}
      - {alertname: TrackscoreInvalidRows, eval_time: 17m}
      - {alertname: TrackscoreServerFaults, eval_time: 9m}
      - alertname: TrackscoreServerFaults
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, verifier: math}
            exp_annotations: {summary: The server failed on math groups. Its log has the cause.}

  - name: a jump in format failures alerts; a steady high share, a small rise and a few rollouts do not
    interval: 1m
    input_series:
      # From 3% to 23%, by two reasons of which neither would be enough.
      - {series: 'trackscore_rollouts_total{verifier="tracks"}', values: 0+1000x80}
      - {series: 'trackscore_format_failures_total{verifier="tracks", reason="no_answer"}', values: 0+30x70 2230+130x9}
      - {series: 'trackscore_format_failures_total{verifier="tracks", reason="invalid_json"}', values: 0x70 100+100x9}
      # 60% from the start.
      - {series: 'trackscore_rollouts_total{verifier="math"}', values: 0+1000x80}
      - {series: 'trackscore_format_failures_total{verifier="math", reason="no_answer"}', values: 0+600x80}
      # From 3% to 8%.
      - {series: 'trackscore_rollouts_total{verifier="numeric"}', values: 0+1000x80}
      - {series: 'trackscore_format_failures_total{verifier="numeric", reason="no_answer"}', values: 0+30x70 2180+80x9}
      # From none to all, of 20 a minute.
      - {series: 'trackscore_rollouts_total{verifier="mcqa"}', values: 0+20x80}
      - {series: 'trackscore_format_failures_total{verifier="mcqa", reason="no_answer"}', values: 0x70 20+20x9}
    alert_rule_test:
      - {alertname: TrackscoreFormatFailuresJumped, eval_time: 3m}
      - {alertname: TrackscoreFormatFailuresJumped, eval_time: 70m}
      - alertname: TrackscoreFormatFailuresJumped
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, verifier: tracks}
            exp_annotations:
              summary: Format failures of tracks rollouts jumped. Check the prompt and the token limit.

  - name: lasting overload alerts; one burst and drains do not
    interval: 1m
    input_series:
      - {series: 'trackscore_handbacks_total{why="overloaded"}', values: 0 5x18 10+5x20}
      - {series: 'trackscore_handbacks_total{why="draining"}', values: 0+5x40}
    alert_rule_test:
      - {alertname: TrackscoreOverloaded, eval_time: 3m}
      - {alertname: TrackscoreOverloaded, eval_time: 15m}
      - alertname: TrackscoreOverloaded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls keep being turned away. Add workers, or lower the clients' max_connections.

  - name: one replica stops answering, and then the last one leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="trackscore", instance="a"}', values: 1x4 0x20}
      - {series: 'up{job="trackscore", instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: TrackscoreReplicaDown, eval_time: 5m}
      - alertname: TrackscoreReplicaDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: trackscore, instance: a}
            exp_annotations: {summary: a does not answer.}
      - {alertname: TrackscoreNoReplicas, eval_time: 9m}
      - alertname: TrackscoreNoReplicas
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No scorer answers.}
