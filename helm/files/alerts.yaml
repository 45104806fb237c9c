# Prometheus rules for one application. Every selector has job="weir", which the chart replaces
# with the release's own job and namespace.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: absent(up{job="weir"}) or max by (namespace, job) (up{job="weir"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.job }} answers."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirdown

      - alert: WeirInstanceDown
        expr: up{job="weir"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirinstancedown

      - alert: WeirRestarting
        expr: changes(process_start_time_seconds{job="weir"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirrestarting

      - alert: WeirNotReady
        expr: |-
          weir_ready{job="weir"} == 0
          unless on (job, instance) weir_tasks{job="weir",phase=~"restoring|warming"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready, and is not restoring anything."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirnotready

      - alert: WeirRestoreSlow
        expr: weir_tasks{job="weir",phase=~"restoring|warming"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had tasks {{ $labels.phase }} for 30 minutes."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirrestoreslow

      - alert: WeirStalled
        expr: |-
          weir_input_lag_offsets{job="weir"} > 0
          and on (job, instance) weir_ready{job="weir"} == 1
          and on (job, instance) rate(weir_commits_total{job="weir"}[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has input waiting in {{ $labels.topic }}, and commits nothing."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirstalled

      - alert: WeirLagGrowing
        expr: |-
          sum by (namespace, job, topic) (weir_input_lag_offsets{job="weir"}) > 10000
          and sum by (namespace, job, topic) (deriv(weir_input_lag_offsets{job="weir"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} offsets behind in {{ $labels.topic }}, and falling further."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirlaggrowing

      - alert: WeirWatermarkBehind
        expr: weir_watermark_delay_seconds{job="weir"} > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The watermark of {{ $labels.source }} is {{ $value | humanizeDuration }} behind on {{ $labels.instance }}."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirwatermarkbehind

      - alert: WeirDeadLetters
        expr: increase(weir_dead_letters_total{job="weir"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has written dead letters."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirdeadletters

      - alert: WeirRecovering
        expr: increase(weir_recoveries_total{job="weir"}[15m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps starting over from its committed state."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirrecovering

      - alert: WeirRebalancing
        expr: increase(weir_rebalances_total{job="weir"}[10m]) > 10
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The group of {{ $labels.instance }} does not settle."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirrebalancing

      - alert: WeirCommitsSlow
        expr: histogram_quantile(0.99, rate(weir_commit_seconds_bucket{job="weir"}[5m])) > 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest commits of {{ $labels.instance }} take {{ $value | humanizeDuration }}."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weircommitsslow

      - alert: WeirSnapshotsFailing
        expr: increase(weir_snapshot_failures_total{job="weir"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot take, fetch or delete snapshots."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirsnapshotsfailing

      - alert: WeirMemoryHigh
        expr: process_resident_memory_bytes{job="weir"} / weir_memory_limit_bytes{job="weir"} > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory limit."
          runbook_url: https://github.com/weir/weir/blob/main/docs/runbook.md#weirmemoryhigh
