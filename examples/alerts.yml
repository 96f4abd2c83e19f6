# Prometheus alert rules for the figures at /metrics. docs/reference/http-api.md shows how to scrape them.
groups:
  - name: routines
    rules:
      - alert: RoutinesUnreachable
        expr: routines_store_up == 0 or absent(routines_store_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis, or the process that serves /metrics, does not answer.

      - alert: RoutinesUnhealthy
        expr: routines_check_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The check {{ $labels.check }} fails. `routines health` says what to do."

      - alert: RoutinesStartLate
        expr: histogram_quantile(0.95, rate(routines_lateness_seconds_bucket[15m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of jobs start more than 30 s after their slots. Add workers.

      - alert: RoutinesFail
        expr: >-
          sum without (outcome) (rate(routines_jobs_total{outcome=~"failed|lost"}[30m]))
          / sum without (outcome) (rate(routines_jobs_total[30m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of jobs fail or are lost. See `routines jobs list --state failed`.

      - alert: RoutinesMissedSlots
        expr: increase(routines_skips_total{reason="missed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Slots passed while no beat took them.

      - alert: RoutinesRejected
        expr: increase(routines_rejections_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Work is being rejected ({{ $labels.reason }})."

      - alert: RoutinesKeepNeedingRepair
        expr: sum without (what) (increase(routines_repairs_total[1h])) > 20
        labels: {severity: warning}
        annotations:
          summary: The watchdog keeps restarting work. Look for workers that die or a broker that drops messages.

      - alert: RoutinesBacklogGrows
        expr: >-
          routines_backlog_items{state="waiting"} > 1000
          and deriv(routines_backlog_items{state="waiting"}[30m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The backlog {{ $labels.backlog }} fills faster than it drains."

      - alert: RoutinesLeftPaused
        expr: routines_paused == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Everything has been paused for four hours.
