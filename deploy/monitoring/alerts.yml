# Prometheus alert rules. The scrape job must be named archmux.
groups:
  - name: archmux
    rules:
      - alert: ArchmuxDown
        expr: up{job="archmux"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "archmuxd on {{ $labels.instance }} does not answer"
          remedy: "Compiles are limited only for each user, and not by memory. See: systemctl status archmuxd"
      - alert: ArchmuxQueueBacklog
        expr: archmux_steps_waiting{reason="slot"} > ignoring (reason) 4 * archmux_slots_budget
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had four times its slots waiting for half an hour"
          remedy: "Add cores, or see what is slow with: archmuxctl slow --user USER"
      - alert: ArchmuxMemoryBound
        expr: archmux_steps_waiting{reason="memory"} > 0 and ignoring (reason) archmux_slots_used < archmux_slots_budget / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Memory keeps half the slots of {{ $labels.instance }} idle"
          remedy: "Add memory, or find the largest steps with: archmuxctl slow --user USER"
      - alert: ArchmuxStepsKilled
        expr: increase(archmux_step_retries_total{cause="retried-alone"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Steps on {{ $labels.instance }} are being killed, most likely for memory"
          remedy: "Lower the budget with: archmuxctl set --memory SIZE"
      - alert: ArchmuxFallbacks
        expr: increase(archmux_fallbacks_total{reason=~"unknown-listing|invalid-plan|system-error|no-scratch|no-library|too-many-connections"}[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Compiles on {{ $labels.instance }} are not split: {{ $labels.reason }}"
          remedy: "See the reason in the manual, and run: archmuxctl doctor"
      - alert: ArchmuxResultDiffered
        expr: increase(archmux_request_failures_total{cause="differed"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "ARCHMUX_VERIFY found a difference on {{ $labels.instance }}"
          remedy: "Keep the *.archmux-* files, and build with ARCHMUX_DISABLE=1 meanwhile"
