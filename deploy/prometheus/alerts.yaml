groups:
  - name: learnd
    rules:
      - alert: LearndDown
        expr: up{job="learnd"} == 0 or absent(up{job="learnd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A server is not answering Prometheus.

      - alert: LearndStoreUnreachable
        expr: learnd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Writes are refused, and only loaded models predict.

      - alert: LearndModelQuarantined
        expr: learnd_models_quarantined > 0
        labels: {severity: critical}
        annotations:
          summary: A live head refuses updates. The server's log names it.

      - alert: LearndCallsFailing
        expr: >
          sum by (instance, method) (rate(learnd_calls_total{code=~"UNAVAILABLE|INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
          / sum by (instance, method) (rate(learnd_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of these calls fail through no fault of the caller. Is the disk full?

      - alert: LearndReplicaLagging
        expr: learnd_replica_lag_seconds > 5 and learnd_store_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A replica predicts from a live head that is over 5 seconds old.

      - alert: LearndCommitsSlow
        expr: histogram_quantile(0.99, rate(learnd_commit_seconds_bucket[5m])) > 0.3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over 300 ms.

      - alert: LearndMemoryHigh
        expr: learnd_resident_memory_bytes / learnd_memory_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server uses over 90% of its memory.

      - alert: LearndJobsWaiting
        expr: learnd_jobs_queued > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Training jobs have been waiting for an hour.

      - alert: LearndRowsRefused
        expr: rate(learnd_rows_refused_total[10m]) > 0.1 * rate(learnd_rows_learned_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one streamed row is refused for every ten learned.

      - alert: LearndErrorsRising
        expr: max by (model, version) (learnd_drift{in="errors"}) == 1
        labels: {severity: critical}
        annotations:
          summary: A model's loss has risen. `learnctl model history` shows who has been teaching it.

      - alert: LearndInputsDrifting
        expr: max by (model, version) (learnd_drift{in="inputs"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A model's inputs have changed. `learnctl model show` names the columns.

      - alert: LearndGuardServing
        expr: max by (model) (learnd_live_guarded) == 1
        labels: {severity: critical}
        annotations:
          summary: An earlier state answers for a live head, until it is rolled back or released.

      - alert: LearndUnseenCategories
        expr: max by (model, version) (learnd_unseen_categories_per_row) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A model meets a category that it has never seen in every fifth row.

      - alert: LearndInputsMissing
        expr: learnd_missing_ratio > learnd_missing_ratio offset 1h + 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth more of a model's input cells are missing than an hour ago.

      - alert: LearndCandidateFailing
        expr: >
          sum by (model, alias) (rate(learnd_split_failures_total{side!="incumbent"}[5m]))
          / sum by (model, alias) (rate(learnd_split_calls_total{side!="incumbent"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A shadow or canary fails over 5% of its calls.
