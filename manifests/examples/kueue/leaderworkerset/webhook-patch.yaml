# With the LeaderWorkerSet integration, Kueue's webhook gates every pod in a namespace that Kueue manages, but Kueue
# admits only the pods of a LeaderWorkerSet. This patch keeps the webhook away from the pods of other services.
#
# kubectl patch mutatingwebhookconfiguration kueue-mutating-webhook-configuration --patch-file webhook-patch.yaml
webhooks:
- name: mpod.kb.io
  objectSelector:
    matchExpressions:
    - {key: leaderworkerset.sigs.k8s.io/name, operator: Exists}
