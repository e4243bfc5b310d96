# Unit tests for `promtool test rules`.
rule_files:
- ../../../manifests/chart/files/alerts.yaml
- ../../../manifests/chart/files/recording-rules.yaml
tests:
- name: BerthSchedulerDown
  interval: 1m
  input_series:
  - {series: 'up{job="berth-scheduler", instance="a"}', values: 0x40}
  - {series: 'up{job="berth-scheduler", instance="b"}', values: 1x9 0x30}
  alert_rule_test:
  - {alertname: BerthSchedulerDown, eval_time: 14m}
  - alertname: BerthSchedulerDown
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No berth-scheduler is running, so no GPU pod is placed. Run kubectl berth doctor.
- name: BerthControllerDown
  interval: 1m
  input_series:
  - {series: 'berth_evictions_total', values: 0x9 stale}
  alert_rule_test:
  - {alertname: BerthControllerDown, eval_time: 14m}
  - alertname: BerthControllerDown
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No berth-controller is leading, so the cards' readiness is going stale. Run kubectl berth doctor.
- name: BerthCardNotReady
  interval: 1m
  input_series:
  - {series: 'berth_card_ready{card="good"}', values: 1x40}
  - {series: 'berth_card_ready{card="bad"}', values: 1x4 0x35}
  alert_rule_test:
  - {alertname: BerthCardNotReady, eval_time: 14m}
  - alertname: BerthCardNotReady
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, card: bad}
      exp_annotations:
        summary: Card bad is not Ready. Run kubectl describe gpucard bad.
- name: BerthCardQuarantined
  interval: 1m
  input_series:
  - {series: 'berth_card_quarantined{card="good"}', values: 0x40}
  - {series: 'berth_card_quarantined{card="bad"}', values: 0x4 1x35}
  alert_rule_test:
  - {alertname: BerthCardQuarantined, eval_time: 4m}
  - alertname: BerthCardQuarantined
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: critical, card: bad}
      exp_annotations:
        summary: Card bad could not be recovered. After it is repaired, run kubectl berth release bad.
- name: BerthContainersUncapped
  interval: 1m
  input_series:
  - {series: 'berth_agent_uncapped_containers{card="good"}', values: 0x40}
  - {series: 'berth_agent_uncapped_containers{card="bad"}', values: 0x4 2x35}
  alert_rule_test:
  - {alertname: BerthContainersUncapped, eval_time: 14m}
  - alertname: BerthContainersUncapped
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, card: bad}
      exp_annotations:
        summary: Containers on card bad are not limited to their budgets. Its Enforced condition says why.
- name: BerthClockSagging
  interval: 1m
  input_series:
  - {series: 'berth_agent_card_clock_stable{card="good"}', values: 1x40}
  - {series: 'berth_agent_card_clock_stable{card="bad"}', values: 1x4 0x35}
  alert_rule_test:
  - {alertname: BerthClockSagging, eval_time: 9m}
  - alertname: BerthClockSagging
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, card: bad}
      exp_annotations:
        summary: The clock of card bad is throttled under load. Its ClockStable condition names the cause.
- name: BerthContainerSpilling
  interval: 1m
  input_series:
  - {series: 'berth_agent_container_spill_bytes{namespace="team", pod="good"}', values: 0x40}
  - {series: 'berth_agent_container_spill_bytes{namespace="team", pod="bad"}', values: 1024x40}
  alert_rule_test:
  - {alertname: BerthContainerSpilling, eval_time: 14m}
  - alertname: BerthContainerSpilling
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: info, namespace: team, pod: bad}
      exp_annotations:
        summary: Pod team/bad needs more VRAM than its cap allows, and runs slowly from system RAM.
- name: BerthPodsWaiting
  interval: 1m
  input_series:
  - {series: 'scheduler_pending_pods{job="kube-scheduler", queue="unschedulable"}', values: 1x40}
  - {series: 'scheduler_pending_pods{job="berth-scheduler", queue="unschedulable"}', values: 0x4 1x35}
  alert_rule_test:
  - {alertname: BerthPodsWaiting, eval_time: 34m}
  - alertname: BerthPodsWaiting
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations:
        summary: Pods have been waiting for a card. Run kubectl berth explain on one.
- name: BerthUsageNotRecorded
  interval: 1m
  input_series:
  - {series: 'berth_usage_recorded_timestamp_seconds', values: 0+60x10 600x30}
  alert_rule_test:
  - {alertname: BerthUsageNotRecorded, eval_time: 30m}
  - alertname: BerthUsageNotRecorded
    eval_time: 31m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The chargeback history is not being written. The log of the leading berth-controller names the cause.
- name: BerthFramesLate
  interval: 1m
  input_series:
  - {series: 'berth_workload_frames_total{namespace="team", pod="good"}', values: 0+1000x20}
  - {series: 'berth_workload_late_frames_total{namespace="team", pod="good"}', values: 0+5x20}
  - {series: 'berth_workload_frames_total{namespace="team", pod="bad"}', values: 0+1000x20}
  - {series: 'berth_workload_late_frames_total{namespace="team", pod="bad"}', values: 0+20x20}
  alert_rule_test:
  - {alertname: BerthFramesLate, eval_time: 5m}
  - alertname: BerthFramesLate
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, pod: bad}
      exp_annotations:
        summary: Pod team/bad misses more than 1% of its deadlines.
- name: recording rules
  interval: 1m
  input_series:
  - {series: 'berth_usage_granted_bytes{namespace="a", model="l4"}', values: 1x1}
  - {series: 'berth_usage_granted_bytes{namespace="a", model="t4"}', values: 10x1}
  - {series: 'berth_usage_granted_bytes{namespace="b", model="t4"}', values: 100x1}
  - {series: 'berth_usage_granted_cards{namespace="a", model="l4"}', values: 2x1}
  - {series: 'berth_usage_granted_cards{namespace="a", model="t4"}', values: 20x1}
  - {series: 'berth_usage_granted_cards{namespace="b", model="t4"}', values: 200x1}
  - {series: 'berth_usage_used_bytes{namespace="a", model="l4"}', values: 3x1}
  - {series: 'berth_usage_used_bytes{namespace="a", model="t4"}', values: 30x1}
  - {series: 'berth_usage_used_bytes{namespace="b", model="t4"}', values: 300x1}
  - {series: 'berth_usage_idle_bytes{namespace="a", model="l4"}', values: 4x1}
  - {series: 'berth_usage_idle_bytes{namespace="a", model="t4"}', values: 40x1}
  - {series: 'berth_usage_idle_bytes{namespace="b", model="t4"}', values: 400x1}
  - {series: 'berth_usage_wasted_bytes{namespace="a", model="l4"}', values: 5x1}
  - {series: 'berth_usage_wasted_bytes{namespace="a", model="t4"}', values: 50x1}
  - {series: 'berth_usage_wasted_bytes{namespace="b", model="t4"}', values: 500x1}
  - {series: 'berth_usage_idle_whole_cards{namespace="a", model="l4"}', values: 6x1}
  - {series: 'berth_usage_idle_whole_cards{namespace="a", model="t4"}', values: 60x1}
  - {series: 'berth_usage_idle_whole_cards{namespace="b", model="t4"}', values: 600x1}
  - {series: 'berth_usage_idle_mig_instances{namespace="a", model="l4"}', values: 7x1}
  - {series: 'berth_usage_idle_mig_instances{namespace="a", model="t4"}', values: 70x1}
  - {series: 'berth_usage_idle_mig_instances{namespace="b", model="t4"}', values: 700x1}
  - {series: 'berth_usage_idle_seconds{namespace="a", model="l4"}', values: 8x1}
  - {series: 'berth_usage_idle_seconds{namespace="a", model="t4"}', values: 80x1}
  - {series: 'berth_usage_idle_seconds{namespace="b", model="t4"}', values: 800x1}
  - {series: 'berth_reclaimable_bytes{namespace="a", instance="leader"}', values: 7x1}
  promql_expr_test:
  - {expr: 'namespace:berth_usage_granted_bytes:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 11}]}
  - {expr: 'model:berth_usage_granted_bytes:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 110}]}
  - {expr: 'namespace:berth_usage_granted_cards:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 22}]}
  - {expr: 'model:berth_usage_granted_cards:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 220}]}
  - {expr: 'namespace:berth_usage_used_bytes:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 33}]}
  - {expr: 'model:berth_usage_used_bytes:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 330}]}
  - {expr: 'namespace:berth_usage_idle_bytes:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 44}]}
  - {expr: 'model:berth_usage_idle_bytes:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 440}]}
  - {expr: 'namespace:berth_usage_wasted_bytes:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 55}]}
  - {expr: 'model:berth_usage_wasted_bytes:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 550}]}
  - {expr: 'namespace:berth_usage_idle_whole_cards:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 66}]}
  - {expr: 'model:berth_usage_idle_whole_cards:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 660}]}
  - {expr: 'namespace:berth_usage_idle_mig_instances:sum{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 77}]}
  - {expr: 'model:berth_usage_idle_mig_instances:sum{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 770}]}
  - {expr: 'namespace:berth_usage_idle_seconds:max{namespace="a"} + 0', exp_samples: [{labels: '{namespace="a"}', value: 80}]}
  - {expr: 'model:berth_usage_idle_seconds:max{model="t4"} + 0', exp_samples: [{labels: '{model="t4"}', value: 800}]}
  - {expr: 'namespace:berth_reclaimable_bytes:sum + 0', exp_samples: [{labels: '{namespace="a"}', value: 7}]}
# Half a card with 4Gi, under a controller that restarts after 90 minutes.
- name: GiB-hours and card-hours
  interval: 1m
  input_series:
  - {series: 'berth_usage_granted_byte_seconds_total{namespace="a", model="l4"}', values: 0+257698037760x90 257698037760+257698037760x30}
  - {series: 'berth_usage_card_seconds_total{namespace="a", model="l4"}', values: 0+30x90 30+30x30}
  promql_expr_test:
  - expr: round(namespace_model:berth_usage_gib_hours:increase1h, 0.001)
    eval_time: 2h
    exp_samples: [{labels: '{namespace="a", model="l4"}', value: 4}]
  - expr: round(namespace_model:berth_usage_card_hours:increase1h, 0.001)
    eval_time: 2h
    exp_samples: [{labels: '{namespace="a", model="l4"}', value: 0.5}]
