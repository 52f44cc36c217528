# For `promtool test rules`. Each alert has a series that fires it, and one that must not.
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="archmux", instance="a"}', values: 0x20}
      - {series: 'up{job="archmux", instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxDown}
      - eval_time: 10m
        alertname: ArchmuxDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job: archmux}
            exp_annotations:
              summary: "archmuxd on a does not answer"
              remedy: "Compiles are limited only for each user, and not by memory. See: systemctl status archmuxd"
  - interval: 1m
    input_series:
      - {series: 'archmux_steps_waiting{reason="slot", instance="a"}', values: 40x60}
      - {series: 'archmux_slots_budget{instance="a"}', values: 8x60}
      - {series: 'archmux_steps_waiting{reason="slot", instance="b"}', values: 30x60}
      - {series: 'archmux_slots_budget{instance="b"}', values: 8x60}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxQueueBacklog}
      - eval_time: 40m
        alertname: ArchmuxQueueBacklog
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a has had four times its slots waiting for half an hour"
              remedy: "Add cores, or see what is slow with: archmuxctl slow --user USER"
  - interval: 1m
    input_series:
      - {series: 'archmux_steps_waiting{reason="memory", instance="a"}', values: 3x30}
      - {series: 'archmux_slots_used{instance="a"}', values: 2x30}
      - {series: 'archmux_slots_budget{instance="a"}', values: 8x30}
      - {series: 'archmux_steps_waiting{reason="memory", instance="b"}', values: 3x30}
      - {series: 'archmux_slots_used{instance="b"}', values: 7x30}
      - {series: 'archmux_slots_budget{instance="b"}', values: 8x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxMemoryBound}
      - eval_time: 20m
        alertname: ArchmuxMemoryBound
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: memory}
            exp_annotations:
              summary: "Memory keeps half the slots of a idle"
              remedy: "Add memory, or find the largest steps with: archmuxctl slow --user USER"
  - interval: 1m
    input_series:
      - {series: 'archmux_step_retries_total{cause="retried-alone", instance="a"}', values: 0+1x20}
      - {series: 'archmux_step_retries_total{cause="retried-alone", instance="b"}', values: 9x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxStepsKilled}
      - eval_time: 10m
        alertname: ArchmuxStepsKilled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: retried-alone}
            exp_annotations:
              summary: "Steps on a are being killed, most likely for memory"
              remedy: "Lower the budget with: archmuxctl set --memory SIZE"
  - interval: 1m
    input_series:
      - {series: 'archmux_fallbacks_total{reason="no-scratch", instance="a"}', values: 0+5x20}
      - {series: 'archmux_fallbacks_total{reason="other-compiler", instance="a"}', values: 0+5x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxFallbacks}
      - eval_time: 10m
        alertname: ArchmuxFallbacks
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: no-scratch}
            exp_annotations:
              summary: "Compiles on a are not split: no-scratch"
              remedy: "See the reason in the manual, and run: archmuxctl doctor"
  - interval: 1m
    input_series:
      - {series: 'archmux_request_failures_total{cause="differed", instance="a"}', values: 0x5 1x15}
      - {series: 'archmux_request_failures_total{cause="failed", instance="a"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: ArchmuxResultDiffered}
      - eval_time: 10m
        alertname: ArchmuxResultDiffered
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, cause: differed}
            exp_annotations:
              summary: "ARCHMUX_VERIFY found a difference on a"
              remedy: "Keep the *.archmux-* files, and build with ARCHMUX_DISABLE=1 meanwhile"
