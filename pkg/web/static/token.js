// The token is kept in localStorage, which only this host and port can read. It is therefore in no link, and a link
// still opens in another tab.

export const TOKEN_STORAGE_KEY = "berth-token";

/** Stores the token of the printed URL, and removes it from the address bar. */
export function moveTokenToStorage() {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) {
    return;
  }
  // The URL of an earlier run, as from the browser's history, must not replace a valid token.
  if (!document.body.hasAttribute("data-anonymous")) {
    localStorage.setItem(TOKEN_STORAGE_KEY, token);
  }
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}

/** @returns {string | null} */
export function getToken() {
  return localStorage.getItem(TOKEN_STORAGE_KEY);
}
