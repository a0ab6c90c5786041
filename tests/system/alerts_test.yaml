# For `promtool test rules`. Each alert waits, then fires for the instance "bad" and for no other.
rule_files: [../../deploy/prometheus/alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="bad",job="learnd"}', values: 1 0x9}
      - {series: 'up{instance="good",job="learnd"}', values: 1 0 1x8}
    alert_rule_test:
      - {alertname: LearndDown, eval_time: 2m}
      - alertname: LearndDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, job: learnd}
            exp_annotations:
              summary: A server is not answering Prometheus.

  - interval: 1m
    input_series:
      - {series: 'learnd_store_up{instance="bad"}', values: 1 0x9}
      - {series: 'learnd_store_up{instance="good"}', values: 1 0 1x8}
    alert_rule_test:
      - {alertname: LearndStoreUnreachable, eval_time: 1m}
      - alertname: LearndStoreUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: Writes are refused, and only loaded models predict.

  - interval: 1m
    input_series:
      - {series: 'learnd_models_quarantined{instance="bad"}', values: 0 1x9}
      - {series: 'learnd_models_quarantined{instance="good"}', values: 0x9}
    alert_rule_test:
      - {alertname: LearndModelQuarantined, eval_time: 0m}
      - alertname: LearndModelQuarantined
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: A live head refuses updates. The server's log names it.

  - interval: 1m
    input_series:
      - {series: 'learnd_calls_total{instance="bad",method="Train",code="OK"}', values: 0+90x20}
      - {series: 'learnd_calls_total{instance="good",method="Train",code="OK"}', values: 0+90x20}
      - {series: 'learnd_calls_total{instance="bad",method="Train",code="UNAVAILABLE"}', values: 0+10x20}
      - {series: 'learnd_calls_total{instance="good",method="Train",code="UNAVAILABLE"}', values: 0+2x20}
      - {series: 'learnd_calls_total{instance="good",method="Train",code="NOT_FOUND"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: LearndCallsFailing, eval_time: 9m}
      - alertname: LearndCallsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, method: Train}
            exp_annotations:
              summary: Over 5% of these calls fail through no fault of the caller. Is the disk full?

  - interval: 1m
    input_series:
      - {series: 'learnd_replica_lag_seconds{instance="bad"}', values: 9x9}
      - {series: 'learnd_replica_lag_seconds{instance="good"}', values: 0.03x9}
      - {series: 'learnd_store_up{instance="bad"}', values: 1x9}
      - {series: 'learnd_store_up{instance="good"}', values: 1x9}
      - {series: 'learnd_replica_lag_seconds{instance="cut off"}', values: 9x9}
      - {series: 'learnd_store_up{instance="cut off"}', values: 0x9}
    alert_rule_test:
      - {alertname: LearndReplicaLagging, eval_time: 1m}
      - alertname: LearndReplicaLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A replica predicts from a live head that is over 5 seconds old.

  - interval: 1m
    input_series:
      - {series: 'learnd_commit_seconds_bucket{instance="bad",le="0.3"}', values: 0+90x20}
      - {series: 'learnd_commit_seconds_bucket{instance="good",le="0.3"}', values: 0+100x20}
      - {series: 'learnd_commit_seconds_bucket{instance="bad",le="1"}', values: 0+100x20}
      - {series: 'learnd_commit_seconds_bucket{instance="good",le="1"}', values: 0+100x20}
      - {series: 'learnd_commit_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x20}
      - {series: 'learnd_commit_seconds_bucket{instance="good",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: LearndCommitsSlow, eval_time: 9m}
      - alertname: LearndCommitsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: One commit in a hundred takes over 300 ms.

  - interval: 1m
    input_series:
      - {series: 'learnd_resident_memory_bytes{instance="bad"}', values: 95x9}
      - {series: 'learnd_resident_memory_bytes{instance="good"}', values: 85x9}
      - {series: 'learnd_memory_limit_bytes{instance="bad"}', values: 100x9}
      - {series: 'learnd_memory_limit_bytes{instance="good"}', values: 100x9}
    alert_rule_test:
      - {alertname: LearndMemoryHigh, eval_time: 4m}
      - alertname: LearndMemoryHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The server uses over 90% of its memory.

  - interval: 1m
    input_series:
      - {series: 'learnd_jobs_queued{instance="bad"}', values: 2x70}
      - {series: 'learnd_jobs_queued{instance="good"}', values: 2x30 0 2x39}
    alert_rule_test:
      - {alertname: LearndJobsWaiting, eval_time: 59m}
      - alertname: LearndJobsWaiting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Training jobs have been waiting for an hour.

  - interval: 1m
    input_series:
      - {series: 'learnd_rows_refused_total{instance="bad"}', values: 0+20x20}
      - {series: 'learnd_rows_refused_total{instance="good"}', values: 0+5x20}
      - {series: 'learnd_rows_learned_total{instance="bad"}', values: 0+100x20}
      - {series: 'learnd_rows_learned_total{instance="good"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: LearndRowsRefused, eval_time: 9m}
      - alertname: LearndRowsRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: More than one streamed row is refused for every ten learned.

  - interval: 1m
    input_series:
      - {series: 'learnd_drift{model="a",version="live",in="errors"}', values: 0 0 1}
      - {series: 'learnd_drift{model="b",version="2",in="inputs"}', values: 0 0 1}
      - {series: 'learnd_live_guarded{model="a"}', values: 0 0 1}
      - {series: 'learnd_unseen_categories_per_row{model="a",version="1"}', values: 0.3x40}
      - {series: 'learnd_unseen_categories_per_row{model="b",version="1"}', values: 0.1x40}
      - {series: 'learnd_missing_ratio{model="a"}', values: 0.3x70 0.5x20}
      - {series: 'learnd_missing_ratio{model="b"}', values: 0.9x90}
      - {series: 'learnd_split_calls_total{model="a",alias="x",side="canary"}', values: 0+100x20}
      - {series: 'learnd_split_failures_total{model="a",alias="x",side="canary"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: LearndErrorsRising, eval_time: 1m}
      - alertname: LearndErrorsRising
        eval_time: 2m
        exp_alerts:
          - exp_labels: {model: a, version: live, severity: critical}
            exp_annotations:
              summary: A model's loss has risen. `learnctl model history` shows who has been teaching it.
      - {alertname: LearndInputsDrifting, eval_time: 1m}
      - alertname: LearndInputsDrifting
        eval_time: 2m
        exp_alerts:
          - exp_labels: {model: b, version: "2", severity: warning}
            exp_annotations:
              summary: A model's inputs have changed. `learnctl model show` names the columns.
      - {alertname: LearndGuardServing, eval_time: 1m}
      - alertname: LearndGuardServing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {model: a, severity: critical}
            exp_annotations:
              summary: An earlier state answers for a live head, until it is rolled back or released.
      - {alertname: LearndUnseenCategories, eval_time: 29m}
      - alertname: LearndUnseenCategories
        eval_time: 31m
        exp_alerts:
          - exp_labels: {model: a, version: "1", severity: warning}
            exp_annotations:
              summary: A model meets a category that it has never seen in every fifth row.
      - {alertname: LearndInputsMissing, eval_time: 75m}
      - alertname: LearndInputsMissing
        eval_time: 85m
        exp_alerts:
          - exp_labels: {model: a, severity: warning}
            exp_annotations:
              summary: A tenth more of a model's input cells are missing than an hour ago.
      - {alertname: LearndCandidateFailing, eval_time: 9m}
      - alertname: LearndCandidateFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {model: a, alias: x, severity: warning}
            exp_annotations:
              summary: A shadow or canary fails over 5% of its calls.

  # With no server left to scrape.
  - interval: 1m
    alert_rule_test:
      - alertname: LearndDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: learnd, severity: critical}
            exp_annotations:
              summary: A server is not answering Prometheus.
