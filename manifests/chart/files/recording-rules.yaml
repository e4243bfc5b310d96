# A Prometheus rule file with the figures of `kubectl berth usage`.
groups:
- name: berth-usage
  rules:
  - record: namespace:berth_usage_granted_bytes:sum
    expr: sum by (namespace) (berth_usage_granted_bytes)
  - record: namespace:berth_usage_granted_cards:sum
    expr: sum by (namespace) (berth_usage_granted_cards)
  - record: namespace:berth_usage_used_bytes:sum
    expr: sum by (namespace) (berth_usage_used_bytes)
  - record: namespace:berth_usage_idle_bytes:sum
    expr: sum by (namespace) (berth_usage_idle_bytes)
  - record: namespace:berth_usage_wasted_bytes:sum
    expr: sum by (namespace) (berth_usage_wasted_bytes)
  - record: namespace:berth_usage_idle_whole_cards:sum
    expr: sum by (namespace) (berth_usage_idle_whole_cards)
  - record: namespace:berth_usage_idle_mig_instances:sum
    expr: sum by (namespace) (berth_usage_idle_mig_instances)
  - record: namespace:berth_usage_idle_seconds:max
    expr: max by (namespace) (berth_usage_idle_seconds)
  - record: namespace:berth_reclaimable_bytes:sum
    expr: sum by (namespace) (berth_reclaimable_bytes)
  - record: model:berth_usage_granted_bytes:sum
    expr: sum by (model) (berth_usage_granted_bytes)
  - record: model:berth_usage_granted_cards:sum
    expr: sum by (model) (berth_usage_granted_cards)
  - record: model:berth_usage_used_bytes:sum
    expr: sum by (model) (berth_usage_used_bytes)
  - record: model:berth_usage_idle_bytes:sum
    expr: sum by (model) (berth_usage_idle_bytes)
  - record: model:berth_usage_wasted_bytes:sum
    expr: sum by (model) (berth_usage_wasted_bytes)
  - record: model:berth_usage_idle_whole_cards:sum
    expr: sum by (model) (berth_usage_idle_whole_cards)
  - record: model:berth_usage_idle_mig_instances:sum
    expr: sum by (model) (berth_usage_idle_mig_instances)
  - record: model:berth_usage_idle_seconds:max
    expr: max by (model) (berth_usage_idle_seconds)
  # The GiB-hours and card-hours of the last hour.
  - record: namespace_model:berth_usage_gib_hours:increase1h
    expr: sum by (namespace, model) (increase(berth_usage_granted_byte_seconds_total[1h])) / 2^30 / 3600
  - record: namespace_model:berth_usage_card_hours:increase1h
    expr: sum by (namespace, model) (increase(berth_usage_card_seconds_total[1h])) / 3600
