# For `promtool test rules`. Each alert is quiet at first, and fires once its series have turned bad.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="hcc"}', values: 1x19 0x40}
    alert_rule_test:
      - {alertname: HccDown, eval_time: 19m}
      - alertname: HccDown
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical, job: hcc}
            exp_annotations:
              summary: hccd does not answer, so edits are not guarded.
  - interval: 1m
    input_series:
      - {series: 'hcc_storage_failures_total', values: 0x19 1+1x40}
    alert_rule_test:
      - {alertname: HccStorageFailing, eval_time: 19m}
      - alertname: HccStorageFailing
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The database refuses writes. Is the disk full?
  - interval: 1m
    input_series:
      - {series: 'hcc_commit_seconds_bucket{le="0.25"}', values: 0+100x19 1900x40}
      - {series: 'hcc_commit_seconds_bucket{le="1"}', values: 0+100x60}
      - {series: 'hcc_commit_seconds_bucket{le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: HccSlowCommits, eval_time: 19m}
      - alertname: HccSlowCommits
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Commits are so slow that hooks may give up.
  - interval: 1m
    input_series:
      - {series: 'hcc_queue_depth', values: 3x19 2000x40}
    alert_rule_test:
      - {alertname: HccQueueBacklog, eval_time: 19m}
      - alertname: HccQueueBacklog
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls are piling up in the queue.
  - interval: 1m
    input_series:
      - {series: 'hcc_wal_bytes', values: 4000000x19 900000000x40}
    alert_rule_test:
      - {alertname: HccWalGrowing, eval_time: 19m}
      - alertname: HccWalGrowing
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Another program may be holding the database open for reading.
  - interval: 1m
    input_series:
      - {series: 'hcc_clock_grace', values: 0x19 1x40}
    alert_rule_test:
      - {alertname: HccClockKeepsJumping, eval_time: 19m}
      - alertname: HccClockKeepsJumping
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The clock keeps jumping, so no lease expires.
  - interval: 1m
    input_series:
      - {series: 'hcc_takeovers_total{evidence="live"}', values: 0x19 1+1x40}
    alert_rule_test:
      - {alertname: HccLiveOwnersOverruled, eval_time: 19m}
      - alertname: HccLiveOwnersOverruled
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, evidence: live}
            exp_annotations:
              summary: Locks or tasks are often taken from live owners by force.
  - interval: 1m
    input_series:
      - {series: 'hcc_failed_logins_total', values: 0x19 100+100x40}
    alert_rule_test:
      - {alertname: HccFailedLogins, eval_time: 19m}
      - alertname: HccFailedLogins
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Many requests come with a bad token.
  - interval: 1m
    input_series:
      - {series: 'hcc_sync_wanted', values: 1x60}
      - {series: 'hcc_sync_connected', values: 1x19 0x40}
    alert_rule_test:
      - {alertname: HccSyncDown, eval_time: 19m}
      - alertname: HccSyncDown
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: The partner is not connected. See `hccctl sync status`.
  - interval: 1m
    input_series:
      - {series: 'hcc_sync_backlog', values: 5x19 50000x40}
      - {series: 'hcc_sync_connected', values: 1x60}
    alert_rule_test:
      - {alertname: HccSyncBacklog, eval_time: 19m}
      - alertname: HccSyncBacklog
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The partner is connected, but does not keep up.
  - interval: 1m
    input_series:
      - {series: 'hcc_sync_dead_letters', values: 0x19 2x40}
    alert_rule_test:
      - {alertname: HccDeadLetters, eval_time: 19m}
      - alertname: HccDeadLetters
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Rows from the partner were refused. See `hccctl sync status`.
  - interval: 1m
    input_series:
      - {series: 'hcc_cluster_wanted', values: 1x60}
      - {series: 'hcc_cluster_connected', values: 1x19 0x40}
    alert_rule_test:
      - {alertname: HccClusterDown, eval_time: 19m}
      - alertname: HccClusterDown
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The cluster's database cannot be used, so no command writes. See `hccctl cluster status`.
  - interval: 1m
    input_series:
      - {series: 'hcc_cluster_went_back', values: 0x19 1x40}
    alert_rule_test:
      - {alertname: HccClusterWentBack, eval_time: 19m}
      - alertname: HccClusterWentBack
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The cluster's database has lost commits. Run `hccctl cluster resync`.
  - interval: 1m
    input_series:
      - {series: 'hcc_cluster_failing_projects', values: 0x19 1x40}
    alert_rule_test:
      - {alertname: HccClusterWritesFailing, eval_time: 19m}
      - alertname: HccClusterWritesFailing
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The cluster's database refuses a project's writes. See `hccctl cluster status`.
  - interval: 1m
    input_series:
      - {series: 'hcc_cluster_silent_hosts', values: 0x19 1x40}
    alert_rule_test:
      - {alertname: HccClusterHostSilent, eval_time: 19m}
      - alertname: HccClusterHostSilent
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Another host sends no heartbeat. See `hccctl cluster status`.
