// "/" focuses the search field, and the arrow keys move among the cards of the fleet's map.

export function registerKeyboardShortcuts() {
  document.addEventListener("keydown", (event) => {
    if (!(event.target instanceof Element) || event.ctrlKey || event.metaKey || event.altKey) {
      return;
    }
    const element = findElementToFocus(event.target, event.key);
    if (element instanceof HTMLElement) {
      event.preventDefault();
      element.focus();
    }
  });
}

/**
 * @param {Element} target
 * @param {string} key
 * @returns {Element | null | undefined}
 */
function findElementToFocus(target, key) {
  if (key === "/") {
    return target.matches("input") ? null : document.getElementById("search");
  }
  if (!target.matches(".cell")) {
    return null;
  }
  const cells = [...document.querySelectorAll(".cell")];
  const node = target.closest(".node");
  switch (key) {
    case "ArrowLeft":
      return cells[cells.indexOf(target) - 1];
    case "ArrowRight":
      return cells[cells.indexOf(target) + 1];
    case "ArrowUp":
      return node?.previousElementSibling?.querySelector(".cell");
    case "ArrowDown":
      return node?.nextElementSibling?.querySelector(".cell");
    default:
      return null;
  }
}
