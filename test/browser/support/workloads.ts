// The objects that the tests create.

export interface Workload {
  namespace: string;
  name: string;
  /** Berth's limits, without the prefix berth.sh/. */
  limits: Record<string, string>;
  /** The model of the cards that the pods select. */
  model: string;
  usedVRAM?: string;
  replicas?: number;
}

function newPodTemplate(workload: Workload) {
  const limits = Object.entries(workload.limits).map(([name, value]) => [`berth.sh/${name}`, value]);
  return {
    metadata: {
      labels: { app: workload.name },
      annotations: {
        "berth.sh/card-selector": `berth.sh/model=${workload.model}`,
        "sandbox.berth.sh/vram-used": workload.usedVRAM ?? "0",
      },
    },
    spec: {
      schedulerName: "berth",
      containers: [{ name: "main", image: "example.com/model", resources: { limits: Object.fromEntries(limits) } }],
    },
  };
}

export function newPod(workload: Workload, extraMetadata: object = {}): object {
  const { metadata, spec } = newPodTemplate(workload);
  return { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, namespace: workload.namespace, name: workload.name, ...extraMetadata }, spec };
}

export function newDeployment(workload: Workload): object {
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace: workload.namespace, name: workload.name },
    spec: { replicas: workload.replicas ?? 1, selector: { matchLabels: { app: workload.name } }, template: newPodTemplate(workload) },
  };
}

/** Binds a ClusterRole to a user, in one namespace or else in all. */
export function newBinding(user: string, clusterRole: string, namespace?: string): object {
  return {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: namespace === undefined ? "ClusterRoleBinding" : "RoleBinding",
    metadata: { name: user, namespace },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: clusterRole },
    subjects: [{ apiGroup: "rbac.authorization.k8s.io", kind: "User", name: user }],
  };
}

export const NAMESPACES = ["inference", "research", "media", "notebooks"];

export const DEPLOYMENTS: Workload[] = [
  { namespace: "inference", name: "chat", model: "a100-80gb", limits: { vram: "72Gi" }, usedVRAM: "66Gi", replicas: 6 },
  { namespace: "inference", name: "embeddings", model: "a100-80gb", limits: { vram: "36Gi" }, usedVRAM: "11Gi", replicas: 5 },
  { namespace: "inference", name: "reranker", model: "h100-80gb", limits: { "mig-2g.20gb": "1" }, usedVRAM: "15Gi", replicas: 5 },
  { namespace: "research", name: "finetune", model: "a100-80gb", limits: { gpu: "1" }, usedVRAM: "48Gi", replicas: 4 },
  { namespace: "research", name: "evaluation", model: "h100-80gb", limits: { "mig-3g.40gb": "1" }, usedVRAM: "24Gi", replicas: 3 },
  { namespace: "notebooks", name: "jupyter", model: "a100-80gb", limits: { gpu: "1" }, usedVRAM: "3Gi", replicas: 3 },
  { namespace: "media", name: "transcoder", model: "arc-b580", limits: { vram: "8Gi" }, usedVRAM: "6Gi" },
];

export const PENDING_PODS: Workload[] = [
  { namespace: "media", name: "image-generator", model: "arc-b580", limits: { vram: "6Gi" } },
  { namespace: "research", name: "large-model", model: "a100-80gb", limits: { vram: "96Gi" } },
];
