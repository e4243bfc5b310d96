// The buttons that change the theme and copy text.

const THEME_STORAGE_KEY = "berth-theme";
const TOAST_DURATION_MS = 2000;

let toastTimer = 0;

export function applyStoredTheme() {
  const theme = localStorage.getItem(THEME_STORAGE_KEY);
  if (theme === null) {
    document.documentElement.removeAttribute("data-theme");
  } else {
    document.documentElement.setAttribute("data-theme", theme);
  }
}

export function registerControls() {
  document.addEventListener("click", (event) => {
    const button = event.target instanceof Element ? event.target.closest("button") : null;
    switch (button?.dataset["action"]) {
      case "toggle-theme":
        toggleTheme();
        break;
      case "copy-link":
        void copyText(location.href, "Link copied. It contains no token.");
        break;
      case "copy-code":
        void copyText(button.parentElement?.querySelector("code")?.textContent ?? "", "Copied.");
        break;
    }
  });
}

/** Switches between the system's theme and the other one. */
function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = localStorage.getItem(THEME_STORAGE_KEY) ?? systemTheme;
  const newTheme = currentTheme === "dark" ? "light" : "dark";
  if (newTheme === systemTheme) {
    localStorage.removeItem(THEME_STORAGE_KEY);
  } else {
    localStorage.setItem(THEME_STORAGE_KEY, newTheme);
  }
  applyStoredTheme();
}

/**
 * @param {string} text
 * @param {string} confirmation
 */
async function copyText(text, confirmation) {
  try {
    await navigator.clipboard.writeText(text);
    showToast(confirmation);
  } catch {
    showToast("The browser denied access to the clipboard.");
  }
}

/** @param {string} message */
function showToast(message) {
  const toast = document.getElementById("toast");
  toast?.replaceChildren(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast?.replaceChildren(), TOAST_DURATION_MS);
}
