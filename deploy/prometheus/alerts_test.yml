# Run with: promtool test rules alerts_test.yml
# In each test all is well for ten minutes, and then something goes wrong.
rule_files: [alerts.yml]
tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="rlserver", instance="a"}', values: 1x9 0x9}
    alert_rule_test:
      - {alertname: RlserverDown, eval_time: 9m}
      - alertname: RlserverDown
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "a does not answer"}

  - name: down, in a job with another name
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="a"}', values: 1x9 0x9}
      - {series: 'rlserver_build_info{job="pods", instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: RlserverDown, eval_time: 9m}
      - alertname: RlserverDown
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: a}
            exp_annotations: {summary: "a does not answer"}

  - name: gone from service discovery
    interval: 1m
    input_series:
      - {series: 'rlserver_build_info{job="rlserver", instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: RlserverMissing, eval_time: 9m}
      - alertname: RlserverMissing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus has no metrics from any rlserver"}

  - name: not ready
    interval: 1m
    input_series:
      - {series: 'rlserver_ready{job="rlserver", instance="a"}', values: 1x9 0x9}
    alert_rule_test:
      - {alertname: RlserverNotReady, eval_time: 9m}
      - alertname: RlserverNotReady
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "Commands wait or fail on a; /readyz says why"}

  - name: not limiting
    interval: 1m
    input_series:
      - {series: 'rlserver_unknown_commands_total{job="rlserver", instance="a"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverNotLimiting, eval_time: 9m}
      - alertname: RlserverNotLimiting
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "A client of a sends commands that cannot run, so its limiter may admit everything"}

  - name: not limiting, for keys in several slots
    interval: 1m
    input_series:
      - {series: 'rlserver_errors_total{job="rlserver", instance="a", code="CROSSSLOT"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverNotLimiting, eval_time: 9m}
      - alertname: RlserverNotLimiting
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a, code: CROSSSLOT}
            exp_annotations: {summary: "A client of a sends commands that cannot run, so its limiter may admit everything"}

  - name: calls failing
    interval: 1m
    input_series:
      - {series: 'rlserver_errors_total{job="rlserver", instance="a", code="NORULE"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverCallsFailing, eval_time: 9m}
      - alertname: RlserverCallsFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a, code: NORULE}
            exp_annotations: {summary: "Calls to a get NORULE"}

  - name: memory full
    interval: 1m
    input_series:
      - {series: 'rlserver_memory_full{job="rlserver", instance="a"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverMemoryFull, eval_time: 9m}
      - alertname: RlserverMemoryFull
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "a refuses new keys; raise --maxmemory"}

  - name: memory full between two scrapes
    interval: 1m
    input_series:
      - {series: 'rlserver_memory_refused_calls_total{job="rlserver", instance="a"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverMemoryFull, eval_time: 9m}
      - alertname: RlserverMemoryFull
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "a refuses new keys; raise --maxmemory"}

  - name: memory low
    interval: 1m
    input_series:
      - {series: 'rlserver_memory_used_bytes{job="rlserver", instance="a"}', values: 80x9 90x9}
      - {series: 'rlserver_memory_max_bytes{job="rlserver", instance="a"}', values: 100x19}
    alert_rule_test:
      - {alertname: RlserverMemoryLow, eval_time: 9m}
      - alertname: RlserverMemoryLow
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "a will soon refuse new keys"}

  - name: clients rejected
    interval: 1m
    input_series:
      - {series: 'rlserver_connections_rejected_total{job="rlserver", instance="a"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverClientsRejected, eval_time: 9m}
      - alertname: RlserverClientsRejected
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "a turns clients away"}

  - name: disk failing
    interval: 1m
    input_series:
      - {series: 'rlserver_persistence_lag_seconds{job="rlserver", instance="a"}', values: 1x9 60+60x9}
    alert_rule_test:
      - {alertname: RlserverDiskFailing, eval_time: 9m}
      - alertname: RlserverDiskFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "A crash of a would lose more than --sync allows"}

  - name: writes to the disk fail
    interval: 1m
    input_series:
      - {series: 'rlserver_persistence_failing{job="rlserver", instance="a"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverDiskFailing, eval_time: 9m}
      - alertname: RlserverDiskFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: rlserver, instance: a}
            exp_annotations: {summary: "A crash of a would lose more than --sync allows"}

  - name: backup failed
    interval: 1m
    input_series:
      - {series: 'rlserver_backup_failing{job="rlserver", instance="a"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverBackupFailed, eval_time: 9m}
      - alertname: RlserverBackupFailed
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "The last backup of a failed"}

  - name: reload failed
    interval: 1m
    input_series:
      - {series: 'rlserver_file_reload_failed{job="rlserver", instance="a", kind="acl"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverReloadFailed, eval_time: 9m}
      - alertname: RlserverReloadFailed
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a, kind: acl}
            exp_annotations: {summary: "The acl file of a is bad: the edit has not applied, and a restart would fail"}

  - name: certificate expiring
    interval: 1m
    input_series:
      - {series: 'rlserver_tls_certificate_expiry_timestamp_seconds{job="rlserver", instance="a"}', values: 605400x19}
    alert_rule_test:
      - {alertname: RlserverCertificateExpiring, eval_time: 9m}
      - alertname: RlserverCertificateExpiring
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "The certificate of a expires within a week"}

  - name: logins failing
    interval: 1m
    input_series:
      - {series: 'rlserver_login_failures_total{job="rlserver", instance="a"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverLoginsFailing, eval_time: 9m}
      - alertname: RlserverLoginsFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "A client of a keeps giving a wrong user or password"}

  - name: permission denied
    interval: 1m
    input_series:
      - {series: 'rlserver_permission_denials_total{job="rlserver", instance="a", reason="key"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverPermissionDenied, eval_time: 9m}
      - alertname: RlserverPermissionDenied
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a, reason: key}
            exp_annotations: {summary: "A client of a keeps getting NOPERM or NOAUTH, so its limiter may admit everything"}

  - name: a client gives no password
    interval: 1m
    input_series:
      - {series: 'rlserver_errors_total{job="rlserver", instance="a", code="NOAUTH"}', values: 3x9 4+1x9}
    alert_rule_test:
      - {alertname: RlserverPermissionDenied, eval_time: 9m}
      - alertname: RlserverPermissionDenied
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a, code: NOAUTH}
            exp_annotations: {summary: "A client of a keeps getting NOPERM or NOAUTH, so its limiter may admit everything"}

  - name: clock in doubt
    interval: 1m
    input_series:
      - {series: 'rlserver_clock_doubt_seconds{job="rlserver", instance="a"}', values: 0x9 -3600x9}
    alert_rule_test:
      - {alertname: RlserverClockInDoubt, eval_time: 9m}
      - alertname: RlserverClockInDoubt
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "The wall clock of a has changed; if it is wrong, put it right within 5 minutes"}

  - name: node unreachable
    interval: 1m
    input_series:
      - {series: 'rlserver_cluster_node_up{job="rlserver", instance="a", node="b"}', values: 1x9 0x9}
    alert_rule_test:
      - {alertname: RlserverNodeUnreachable, eval_time: 9m}
      - alertname: RlserverNodeUnreachable
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a, node: b}
            exp_annotations: {summary: "a cannot reach b; one more failure may stop a shard"}

  - name: rules differ
    interval: 1m
    input_series:
      - {series: 'rlserver_cluster_rules_files_different{job="rlserver", instance="a"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverRulesDiffer, eval_time: 9m}
      - alertname: RlserverRulesDiffer
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, job: rlserver, instance: a}
            exp_annotations: {summary: "An edit of the rules has not reached every node, so an election could change them"}

  - name: another program that is down is no alert
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="b"}', values: 0x19}
      - {series: 'rlserver_build_info{job="pods", instance="a"}', values: 1x19}
    alert_rule_test:
      - {alertname: RlserverDown, eval_time: 19m}

  - name: one mistyped password is no alert
    interval: 1m
    input_series:
      - {series: 'rlserver_login_failures_total{job="rlserver", instance="a"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: RlserverLoginsFailing, eval_time: 11m}
      - {alertname: RlserverLoginsFailing, eval_time: 16m}
