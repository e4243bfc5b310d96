// Follows links and forms without loading a new document, because only the script's own requests carry the token.

import { pollCurrentPage } from "./poll.js";
import { getToken, TOKEN_STORAGE_KEY } from "./token.js";

let pollController = new AbortController();

export function registerNavigation() {
  history.scrollRestoration = "manual";
  document.addEventListener("click", handleClick);
  document.addEventListener("input", handleFormEvent);
  document.addEventListener("submit", handleFormEvent);
  window.addEventListener("popstate", () => {
    focusContent();
    restartPolling(restoreScrollPosition);
  });
  window.addEventListener("pagehide", saveScrollPosition);
  window.addEventListener("storage", (event) => {
    if (event.key === TOKEN_STORAGE_KEY) {
      restartPolling();
    }
  });
  // A browser opens only six connections to one server, so hidden tabs must not keep theirs.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) {
      pollController.abort();
    } else {
      restartPolling();
    }
  });
  // After a reload or in a new tab, the document is the one that asks for the token.
  const isLoading = document.body.hasAttribute("data-anonymous") && getToken() !== null;
  document.documentElement.toggleAttribute("data-loading", isLoading);
  restartPolling(isLoading ? restoreScrollPosition : undefined);
}

/** @param {() => void} [onFirstUpdate] */
function restartPolling(onFirstUpdate) {
  pollController.abort();
  const controller = new AbortController();
  pollController = controller;
  void pollCurrentPage(controller.signal, () => {
    onFirstUpdate?.();
    if (document.hidden) {
      controller.abort();
    }
  });
}

/** @param {MouseEvent} event */
function handleClick(event) {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const opensElsewhere = event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link === null || opensElsewhere) {
    return;
  }
  event.preventDefault();
  if (link.hash !== "") {
    document.getElementById(link.hash.slice(1))?.focus();
    return;
  }
  const isSamePage = link.pathname === location.pathname && !link.closest("header");
  saveScrollPosition();
  history.pushState(null, "", link.href);
  restartPolling(() => {
    if (!isSamePage) {
      window.scrollTo(0, 0);
    }
    if (!isSamePage || !link.isConnected) {
      focusContent();
    }
  });
}

/**
 * Shows the result of a search or filter form while the user types.
 *
 * @param {Event} event
 */
function handleFormEvent(event) {
  const form = event.target instanceof Element ? event.target.closest("form") : null;
  if (form === null) {
    return;
  }
  event.preventDefault();
  const url = new URL(form.action);
  url.search = "";
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string" && value !== "") {
      url.searchParams.set(name, value);
    }
  }
  if (url.pathname === location.pathname) {
    history.replaceState(null, "", url);
  } else {
    saveScrollPosition();
    history.pushState(null, "", url);
  }
  restartPolling();
}

function focusContent() {
  document.getElementById("content")?.focus({ preventScroll: true });
}

function saveScrollPosition() {
  history.replaceState(window.scrollY, "");
}

function restoreScrollPosition() {
  window.scrollTo(0, typeof history.state === "number" ? history.state : 0);
}
