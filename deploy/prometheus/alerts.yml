# Alerts for rlserver. List this file under rule_files in prometheus.yml.
groups:
  - name: rlserver
    rules:
      # The second half covers a job with any other name.
      - alert: RlserverDown
        expr: |
          up{job=~".*rlserver.*"} == 0
          or (up == 0 and on (job, instance) last_over_time(rlserver_build_info[1d]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: RlserverMissing
        expr: absent(rlserver_build_info)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no metrics from any rlserver"

      - alert: RlserverNotReady
        expr: rlserver_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Commands wait or fail on {{ $labels.instance }}; /readyz says why"

      - alert: RlserverNotLimiting
        expr: |
          increase(rlserver_unknown_commands_total[5m]) > 0
          or ignoring (code) increase(rlserver_errors_total{code="CROSSSLOT"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A client of {{ $labels.instance }} sends commands that cannot run, so its limiter may admit everything"

      - alert: RlserverCallsFailing
        expr: increase(rlserver_errors_total{code=~"OOM|MISCONF|CLUSTERDOWN|NORULE"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Calls to {{ $labels.instance }} get {{ $labels.code }}"

      - alert: RlserverMemoryFull
        expr: rlserver_memory_full == 1 or increase(rlserver_memory_refused_calls_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new keys; raise --maxmemory"

      - alert: RlserverMemoryLow
        expr: rlserver_memory_used_bytes / rlserver_memory_max_bytes > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse new keys"

      - alert: RlserverClientsRejected
        expr: increase(rlserver_connections_rejected_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns clients away"

      - alert: RlserverDiskFailing
        expr: rlserver_persistence_failing == 1 or rlserver_persistence_lag_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A crash of {{ $labels.instance }} would lose more than --sync allows"

      - alert: RlserverBackupFailed
        expr: rlserver_backup_failing == 1
        labels: {severity: warning}
        annotations:
          summary: "The last backup of {{ $labels.instance }} failed"

      - alert: RlserverReloadFailed
        expr: rlserver_file_reload_failed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} file of {{ $labels.instance }} is bad: the edit has not applied, and a restart would fail"

      - alert: RlserverCertificateExpiring
        expr: rlserver_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within a week"

      - alert: RlserverLoginsFailing
        expr: increase(rlserver_login_failures_total[5m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.instance }} keeps giving a wrong user or password"

      - alert: RlserverPermissionDenied
        expr: |
          increase(rlserver_permission_denials_total[5m]) > 0
          or increase(rlserver_errors_total{code="NOAUTH"}[5m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.instance }} keeps getting NOPERM or NOAUTH, so its limiter may admit everything"

      - alert: RlserverClockInDoubt
        expr: rlserver_clock_doubt_seconds != 0
        labels: {severity: warning}
        annotations:
          summary: "The wall clock of {{ $labels.instance }} has changed; if it is wrong, put it right within 5 minutes"

      - alert: RlserverNodeUnreachable
        expr: rlserver_cluster_node_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.node }}; one more failure may stop a shard"

      - alert: RlserverRulesDiffer
        expr: rlserver_cluster_rules_files_different > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An edit of the rules has not reached every node, so an election could change them"
