# A Prometheus rule file. It expects the jobs berth-scheduler, berth-controller and berth-agent.
groups:
- name: berth
  rules:
  - alert: BerthSchedulerDown
    expr: absent(up{job="berth-scheduler"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No berth-scheduler is running, so no GPU pod is placed. Run kubectl berth doctor.
  - alert: BerthControllerDown
    expr: absent(berth_evictions_total)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No berth-controller is leading, so the cards' readiness is going stale. Run kubectl berth doctor.
  - alert: BerthCardNotReady
    expr: berth_card_ready == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Card {{ $labels.card }} is not Ready. Run kubectl describe gpucard {{ $labels.card }}.
  - alert: BerthCardQuarantined
    expr: berth_card_quarantined == 1
    labels: {severity: critical}
    annotations:
      summary: Card {{ $labels.card }} could not be recovered. After it is repaired, run kubectl berth release {{ $labels.card }}.
  - alert: BerthContainersUncapped
    expr: berth_agent_uncapped_containers > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Containers on card {{ $labels.card }} are not limited to their budgets. Its Enforced condition says why.
  - alert: BerthContainerSpilling
    expr: berth_agent_container_spill_bytes > 0
    for: 15m
    labels: {severity: info}
    annotations:
      summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} needs more VRAM than its cap allows, and runs slowly from system RAM.
  - alert: BerthClockSagging
    expr: berth_agent_card_clock_stable == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The clock of card {{ $labels.card }} is throttled under load. Its ClockStable condition names the cause.
  - alert: BerthPodsWaiting
    expr: sum(scheduler_pending_pods{job="berth-scheduler", queue="unschedulable"}) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Pods have been waiting for a card. Run kubectl berth explain on one.
  - alert: BerthUsageNotRecorded
    expr: time() - berth_usage_recorded_timestamp_seconds > 600
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The chargeback history is not being written. The log of the leading berth-controller names the cause.
  # Workloads export these two themselves: see docs/tasks/deadlines.md.
  - alert: BerthFramesLate
    expr: >-
      sum by (namespace, pod) (rate(berth_workload_late_frames_total[5m]))
      / sum by (namespace, pod) (rate(berth_workload_frames_total[5m])) > 0.01
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} misses more than 1% of its deadlines.
