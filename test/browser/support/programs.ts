// Runs the programs that `make build` created, with the kubeconfig that setup.ts exports.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";

export function getBinaryPath(name: string): string {
  return path.join(process.env["BERTH_BIN_DIR"] ?? path.join(import.meta.dirname, "../../../bin"), name);
}

/** Runs kubectl as the administrator, and returns its standard output. */
export function runKubectl(args: string[], input = ""): string {
  return execFileSync(getBinaryPath("kubectl"), args, { input, encoding: "utf8", stdio: "pipe" });
}

export function runPlugin(args: string[]): string {
  return execFileSync(getBinaryPath("kubectl-berth"), args, { encoding: "utf8", stdio: "pipe" });
}

export function applyObjects(objects: object[]): void {
  runKubectl(["apply", "--server-side", "--filename=-"], JSON.stringify({ apiVersion: "v1", kind: "List", items: objects }));
}

/** Sends SIGTERM, and returns the exit code. */
export async function stopProcess(child: ChildProcess): Promise<number | null> {
  if (child.exitCode === null && child.signalCode === null) {
    child.kill("SIGTERM");
    await once(child, "exit");
  }
  return child.exitCode;
}

export interface PageServer extends AsyncDisposable {
  /** The URL that the command printed, with the token. */
  url: URL;
  pid: number | undefined;
  stop(): Promise<number | null>;
}

/** Runs `kubectl berth ui` on a free port, unless args has --address. */
export async function startPageServer(args: string[] = []): Promise<PageServer> {
  const child = spawn(getBinaryPath("kubectl-berth"), ["ui", "--address=127.0.0.1:0", ...args]);
  for await (const line of createInterface(child.stdout)) {
    return {
      url: new URL(line),
      pid: child.pid,
      stop: () => stopProcess(child),
      [Symbol.asyncDispose]: async () => {
        await stopProcess(child);
      },
    };
  }
  throw new Error(`kubectl berth ui printed no URL: ${(await child.stderr.toArray()).join("")}`);
}
