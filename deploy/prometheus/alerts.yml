groups:
  - name: hcc
    rules:
      - alert: HccDown
        expr: up{job="hcc"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: hccd does not answer, so edits are not guarded.
      - alert: HccStorageFailing
        expr: increase(hcc_storage_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The database refuses writes. Is the disk full?
      - alert: HccSlowCommits
        expr: histogram_quantile(0.99, rate(hcc_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits are so slow that hooks may give up.
      - alert: HccQueueBacklog
        expr: hcc_queue_depth > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Calls are piling up in the queue.
      - alert: HccWalGrowing
        expr: hcc_wal_bytes > 256 * 1024 * 1024
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another program may be holding the database open for reading.
      - alert: HccClockKeepsJumping
        expr: hcc_clock_grace == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The clock keeps jumping, so no lease expires.
      - alert: HccLiveOwnersOverruled
        expr: increase(hcc_takeovers_total{evidence="live"}[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Locks or tasks are often taken from live owners by force.
      - alert: HccFailedLogins
        expr: increase(hcc_failed_logins_total[5m]) > 50
        labels: {severity: warning}
        annotations:
          summary: Many requests come with a bad token.
      - alert: HccSyncDown
        expr: hcc_sync_wanted == 1 and hcc_sync_connected == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The partner is not connected. See `hccctl sync status`.
      - alert: HccSyncBacklog
        expr: hcc_sync_backlog > 10000 and hcc_sync_connected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The partner is connected, but does not keep up.
      - alert: HccDeadLetters
        expr: hcc_sync_dead_letters > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rows from the partner were refused. See `hccctl sync status`.
      - alert: HccClusterDown
        expr: hcc_cluster_wanted == 1 and hcc_cluster_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The cluster's database cannot be used, so no command writes. See `hccctl cluster status`.
      - alert: HccClusterWentBack
        expr: hcc_cluster_went_back > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: The cluster's database has lost commits. Run `hccctl cluster resync`.
      - alert: HccClusterWritesFailing
        expr: hcc_cluster_failing_projects > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The cluster's database refuses a project's writes. See `hccctl cluster status`.
      - alert: HccClusterHostSilent
        expr: hcc_cluster_silent_hosts > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Another host sends no heartbeat. See `hccctl cluster status`.
