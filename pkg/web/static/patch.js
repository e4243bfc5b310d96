// Changes a DOM tree to equal another while keeping its nodes, and with them the focus, selection and scroll positions.

/**
 * Makes current equal to desired. It may move nodes out of desired.
 *
 * @param {Element} current
 * @param {Element} desired
 */
export function patchElement(current, desired) {
  const focusedElement = document.activeElement;
  patchNode(current, desired);
  // An element loses the focus when it is moved, as when rows change their order.
  const isFocusable = focusedElement instanceof HTMLElement || focusedElement instanceof SVGElement;
  if (isFocusable && focusedElement.isConnected && focusedElement !== document.activeElement) {
    focusedElement.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} current
 * @param {Node} desired
 */
function patchNode(current, desired) {
  if (!(current instanceof Element && desired instanceof Element)) {
    if (current.nodeValue !== desired.nodeValue) {
      current.nodeValue = desired.nodeValue;
    }
    return;
  }
  if (current instanceof HTMLDetailsElement) {
    desired.toggleAttribute("open", current.open);
  }
  const desiredValue = isFormField(desired) ? desired.value : "";
  patchAttributes(current, desired);
  patchChildren(current, desired);
  // The focused field may have input that the server has not seen yet.
  if (isFormField(current) && current !== document.activeElement) {
    current.value = desiredValue;
  }
}

/**
 * @param {Element} element
 * @returns {element is HTMLInputElement | HTMLSelectElement}
 */
function isFormField(element) {
  return element instanceof HTMLInputElement || element instanceof HTMLSelectElement;
}

/**
 * @param {Element} current
 * @param {Element} desired
 */
function patchAttributes(current, desired) {
  for (const name of current.getAttributeNames()) {
    if (!desired.hasAttribute(name)) {
      current.removeAttribute(name);
    }
  }
  for (const { name, value } of desired.attributes) {
    if (current.getAttribute(name) !== value) {
      current.setAttribute(name, value);
    }
  }
}

/**
 * Pairs each desired child with the first unused current child that has the same key.
 *
 * @param {Element} current
 * @param {Element} desired
 */
function patchChildren(current, desired) {
  const unusedChildren = Map.groupBy([...current.childNodes], getNodeKey);
  const children = [...desired.childNodes].map((desiredChild) => {
    const currentChild = unusedChildren.get(getNodeKey(desiredChild))?.shift();
    if (currentChild === undefined) {
      return desiredChild;
    }
    patchNode(currentChild, desiredChild);
    return currentChild;
  });
  for (const unusedChild of [...unusedChildren.values()].flat()) {
    unusedChild.remove();
  }
  let nextChild = current.firstChild;
  for (const child of children) {
    if (child === nextChild) {
      nextChild = child.nextSibling;
    } else {
      current.insertBefore(child, nextChild);
    }
  }
}

/**
 * Returns the node's type, with the data-key that templates give to elements that can appear, disappear or move.
 *
 * @param {Node} node
 */
function getNodeKey(node) {
  const key = node instanceof Element ? node.getAttribute("data-key") : null;
  return `${node.nodeName} ${key ?? ""}`;
}
