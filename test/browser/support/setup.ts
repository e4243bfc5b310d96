// Starts the sandbox that all tests share, and fills it.

import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";

import { expect } from "@playwright/test";

import { applyObjects, getBinaryPath, runKubectl, runPlugin, stopProcess } from "./programs.ts";
import { DEPLOYMENTS, NAMESPACES, newBinding, newDeployment, newPod, PENDING_PODS } from "./workloads.ts";

const SETUP_TIMEOUT = { timeout: 180_000 };
const HISTORY_DAY_COUNT = 21;

export default async function startSandbox(): Promise<() => Promise<void>> {
  const directory = await mkdtemp(path.join(tmpdir(), "berth-browser-"));
  const kubeconfig = path.join(directory, "kubeconfig");
  process.env["KUBECONFIG"] = kubeconfig;
  process.env["KUBECACHEDIR"] = directory;
  const fleet = path.join(import.meta.dirname, "../data/fleet.yaml");
  const sandbox = spawn(getBinaryPath("berth-sandbox"), ["--fleet", fleet, "--kubeconfig", kubeconfig]);
  const stopSandbox = async () => {
    await stopProcess(sandbox);
    await rm(directory, { recursive: true });
  };
  try {
    process.env["BERTH_SANDBOX_OUTPUT"] = await readUntilReady(sandbox.stderr);
    await createWorkloads();
  } catch (error) {
    await stopSandbox();
    throw error;
  }
  return stopSandbox;
}

async function readUntilReady(stderr: NodeJS.ReadableStream): Promise<string> {
  let output = "";
  for await (const line of createInterface(stderr)) {
    output += `${line}\n`;
    if (line.startsWith("Ctrl-C")) {
      stderr.resume();
      return output;
    }
  }
  throw new Error(`the sandbox exited before it was ready:\n${output}`);
}

async function createWorkloads(): Promise<void> {
  runPlugin(["cordon", "hgx-4-0000-1b-00-0"]);
  applyObjects([
    ...NAMESPACES.map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } })),
    newBinding("viewer", "berth-viewer"),
    newBinding("tenant", "view", "media"),
    ...DEPLOYMENTS.map(newDeployment),
  ]);
  const podCount = DEPLOYMENTS.reduce((count, workload) => count + (workload.replicas ?? 1), 0);
  const countMeasuredPods = () => {
    const replicaCounts = runKubectl(["get", "workingsets", "--all-namespaces", "--output=jsonpath={.items[*].status.replicas}"]);
    return replicaCounts.split(" ").reduce((count, replicas) => count + Number(replicas), 0);
  };
  await expect.poll(countMeasuredPods, SETUP_TIMEOUT).toBe(podCount);
  applyObjects(PENDING_PODS.map((workload) => newPod(workload)));
  addHistory();
}

/** Gives the workload inference/deployment/embeddings three weeks of history, with a peak of 14Gi. */
function addHistory(): void {
  const today = Temporal.Now.plainDateISO("UTC");
  const days = Array.from({ length: HISTORY_DAY_COUNT }, (_, index) => ({
    date: today.subtract({ days: HISTORY_DAY_COUNT - 1 - index }).toString(),
    peak: `${[12, 13, 14, 13, 12, 9, 11][index % 7]}Gi`,
  }));
  const hours = Array.from({ length: 24 }, (_, hour) => ({ hour, vram: `${hour < 7 ? 9 : 11}Gi` }));
  const history = { since: `${days[0]?.date}T00:00:00Z`, days, hours };
  const patch = JSON.stringify({ status: { history } });
  runKubectl(["patch", "workingset", "deployment.embeddings.main", "--namespace=inference", "--type=merge", "--patch", patch]);
}
