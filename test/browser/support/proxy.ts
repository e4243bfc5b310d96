import { once } from "node:events";
import net from "node:net";

import { runKubectl } from "./programs.ts";

/** A TCP proxy on loopback to the sandbox's API server, which a test can interrupt. */
export class APIServerProxy implements Disposable {
  readonly #target = new URL(runKubectl(["config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}"]));
  readonly #server = net.createServer((socket) => this.#forward(socket));
  readonly #sockets = new Set<net.Socket>();
  #port = 0;

  /** Accepts connections, on the same port as before, and returns the proxy's URL. */
  async listen(): Promise<string> {
    await once(this.#server.listen(this.#port, "127.0.0.1"), "listening");
    this.#port = (this.#server.address() as net.AddressInfo).port;
    return `https://127.0.0.1:${this.#port}`;
  }

  /** Closes all connections, and refuses new ones. */
  interrupt(): void {
    this.#server.close();
    for (const socket of this.#sockets) {
      socket.destroy();
    }
  }

  [Symbol.dispose](): void {
    this.interrupt();
  }

  #forward(client: net.Socket): void {
    const upstream = net.connect(Number(this.#target.port), this.#target.hostname);
    for (const socket of [client, upstream]) {
      this.#sockets.add(socket);
      socket.on("error", () => client.destroy());
    }
    client.pipe(upstream).pipe(client);
  }
}
