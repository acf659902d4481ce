groups:
  - name: trackscore
    rules:
      - alert: TrackscoreInvalidRows
        expr: sum by (verifier) (increase(trackscore_invalid_rows_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Some {{ $labels.verifier }} rows got no reward. Run trackscore audit on the dataset."

      # Against the hour before, because a young policy fails often and that alone is no news.
      - alert: TrackscoreFormatFailuresJumped
        expr: |
          (
              sum by (verifier) (increase(trackscore_format_failures_total[5m]))
            / (sum by (verifier) (increase(trackscore_rollouts_total[5m])) >= 500)
          ) - (
              sum by (verifier) (increase(trackscore_format_failures_total[1h] offset 5m))
            / (sum by (verifier) (increase(trackscore_rollouts_total[1h] offset 5m)) >= 500)
          ) > 0.1
        labels:
          severity: warning
        annotations:
          summary: "Format failures of {{ $labels.verifier }} rollouts jumped. Check the prompt and the token limit."

      - alert: TrackscoreServerFaults
        expr: sum by (verifier) (increase(trackscore_server_faults_total[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "The server failed on {{ $labels.verifier }} groups. Its log has the cause."

      - alert: TrackscoreJudgeFailing
        expr: sum by (verifier) (increase(trackscore_unjudged_groups_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "The judge gave no verdict for some {{ $labels.verifier }} groups. The clients' logs have the cause."

      - alert: TrackscoreOverloaded
        expr: sum(increase(trackscore_handbacks_total{why="overloaded"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Calls keep being turned away. Add workers, or lower the clients' max_connections.

      - alert: TrackscoreReplicaDown
        expr: up{job="trackscore"} == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # A stopped container leaves DNS, and so has no `up` series to be 0.
      - alert: TrackscoreNoReplicas
        expr: absent(up{job="trackscore"} == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No scorer answers.
