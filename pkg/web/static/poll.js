// Keeps the page equal to the server's rendering of the current URL.

import { patchElement } from "./patch.js";
import { getToken } from "./token.js";

const RETRY_DELAY_MS = 1000;

/**
 * Requests the current URL with long polling, and patches each changed document into the page, until signal is aborted.
 *
 * @param {AbortSignal} signal
 * @param {() => void} onFirstUpdate is called once, after the first document has been patched in.
 */
export async function pollCurrentPage(signal, onFirstUpdate) {
  const rootElement = document.documentElement;
  /** @type {string | null} */
  let etag = null;
  let isFirstUpdate = true;
  while (!signal.aborted) {
    const result = await requestPage(etag, signal);
    if (signal.aborted) {
      return;
    }
    rootElement.removeAttribute("data-loading");
    rootElement.toggleAttribute("data-server-lost", result === null);
    if (result === null) {
      // Without an ETag the server answers at once, which shows that it is back.
      etag = null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      continue;
    }
    if (result.status === 304) {
      continue;
    }
    const newDocument = new DOMParser().parseFromString(result.html, "text/html");
    document.title = newDocument.title;
    patchElement(document.body, newDocument.body);
    etag = result.etag;
    if (isFirstUpdate) {
      isFirstUpdate = false;
      onFirstUpdate();
    }
    // Only a page has an ETag, and repeating a request with the same token cannot change a 401.
    if (etag === null || result.status === 401) {
      return;
    }
  }
}

/**
 * @param {string | null} etag
 * @param {AbortSignal} signal
 * @returns {Promise<{status: number, etag: string | null, html: string} | null>} null if the request failed.
 */
async function requestPage(etag, signal) {
  const headers = new Headers({ Authorization: `Bearer ${getToken() ?? ""}` });
  if (etag !== null) {
    headers.set("If-None-Match", etag);
  }
  try {
    const response = await fetch(location.href, { headers, signal, cache: "no-store" });
    return { status: response.status, etag: response.headers.get("ETag"), html: await response.text() };
  } catch {
    return null;
  }
}
