# Merge these into Kueue's own configuration, the ConfigMap kueue-manager-config, and restart Kueue.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  # Deployments and InferenceServices go straight to the scheduler.
  frameworks: [batch/job, jobset.x-k8s.io/jobset]
# In these namespaces, leaving out the queue's name does not get a Job past the queue.
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector:
  matchLabels: {gpu-quota: enforced}
resources:
  # A resource that no ClusterQueue covers would block admission.
  excludeResourcePrefixes:
  - berth.sh/vram-min
  - berth.sh/cards
  - berth.sh/sm
  - berth.sh/watts
  - ephemeral-storage
  - nvidia.com/gpucores
  - nvidia.com/gpumem-percentage
  - nvidia.com/priority
  - gpu.intel.com/millicores
  - gpu.intel.com/tiles
  # Whole cards and instances count as VRAM. One that is not listed here is never admitted.
  transformations:
  # Without the first, Kueue may drop the others from the sum for a pod that has both.
  - {input: berth.sh/vram, strategy: Replace, outputs: {berth.sh/vram: 1}}
  - {input: berth.sh/gpu, strategy: Replace, outputs: {berth.sh/vram: 80Gi}} # Your largest card.
  - {input: berth.sh/mig-1g.10gb, strategy: Replace, outputs: {berth.sh/vram: 10Gi}}
  - {input: berth.sh/mig-1g.10gb.me, strategy: Replace, outputs: {berth.sh/vram: 10Gi}}
  - {input: berth.sh/mig-1g.20gb, strategy: Replace, outputs: {berth.sh/vram: 20Gi}}
  - {input: berth.sh/mig-2g.20gb, strategy: Replace, outputs: {berth.sh/vram: 20Gi}}
  - {input: berth.sh/mig-3g.40gb, strategy: Replace, outputs: {berth.sh/vram: 40Gi}}
  - {input: berth.sh/mig-4g.40gb, strategy: Replace, outputs: {berth.sh/vram: 40Gi}}
  - {input: berth.sh/mig-7g.80gb, strategy: Replace, outputs: {berth.sh/vram: 80Gi}}
  # Kueue counts a Job's template, which keeps the names below in a namespace whose pods Berth rewrites.
  # Write your largest card for nvidia.com/gpu. If Jobs get a size from berth.sh/default-vram, write that size,
  # and if they give HAMi's gpumem, write 0.
  - {input: nvidia.com/gpu, strategy: Replace, outputs: {berth.sh/vram: 80Gi}}
  - {input: nvidia.com/gpumem, multiplyBy: nvidia.com/gpu, strategy: Replace, outputs: {berth.sh/vram: 1Mi}}
  # A shared slot has the chart's rewriteRequests.sharedSlot.vram, or berth.sh/default-vram.
  - {input: nvidia.com/gpu.shared, strategy: Replace, outputs: {berth.sh/vram: 4Gi}}
  - {input: gpu.intel.com/i915, strategy: Replace, outputs: {berth.sh/vram: 4Gi}}
  - {input: gpu.intel.com/xe, strategy: Replace, outputs: {berth.sh/vram: 4Gi}}
  - {input: gpu.intel.com/memory.max, strategy: Replace, outputs: {berth.sh/vram: 1}}
  - {input: nvidia.com/mig-1g.10gb, strategy: Replace, outputs: {berth.sh/vram: 10Gi}}
  - {input: nvidia.com/mig-1g.10gb.me, strategy: Replace, outputs: {berth.sh/vram: 10Gi}}
  - {input: nvidia.com/mig-1g.20gb, strategy: Replace, outputs: {berth.sh/vram: 20Gi}}
  - {input: nvidia.com/mig-2g.20gb, strategy: Replace, outputs: {berth.sh/vram: 20Gi}}
  - {input: nvidia.com/mig-3g.40gb, strategy: Replace, outputs: {berth.sh/vram: 40Gi}}
  - {input: nvidia.com/mig-4g.40gb, strategy: Replace, outputs: {berth.sh/vram: 40Gi}}
  - {input: nvidia.com/mig-7g.80gb, strategy: Replace, outputs: {berth.sh/vram: 80Gi}}
