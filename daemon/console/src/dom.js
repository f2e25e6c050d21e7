// Elements and dialogs. Every string becomes a text node.

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Partial<HTMLElementTagNameMap[T]>} properties or its class
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children @returns {(Node | string)[]} */
const nodes = (children) => children.flatMap((child) => (Array.isArray(child) ? nodes(child) : child ? [child] : []));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Replaces only what differs, so that the focus and a selection outlast a refresh.
 * @param {Element} parent @param {...Child} children
 */
export function show(parent, ...children) {
  const focused = document.activeElement instanceof HTMLElement ? document.activeElement.dataset.key : undefined;
  reconcile(parent, h("div", "", children));
  if (focused && document.activeElement === document.body) {
    [...parent.querySelectorAll("button")].find((button) => button.dataset.key === focused)?.focus();
  }
}

/** @param {Node} old @param {Node} fresh */
function reconcile(old, fresh) {
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  for (const extra of olds.slice(freshes.length)) extra.remove();
  for (const [index, node] of freshes.entries()) {
    const before = olds[index];
    if (!before) old.appendChild(node);
    else if (before.isEqualNode(node)) continue;
    else if (node.nodeName !== "SELECT" && before.cloneNode().isEqualNode(node.cloneNode())) reconcile(before, node);
    else before.replaceWith(node);
  }
}

/**
 * @param {string} label
 * @param {string} subject all that `act` depends on, since an equal button is kept
 * @param {() => unknown} act
 */
export function button(label, subject, act, className = "") {
  const onclick = () =>
    Promise.resolve()
      .then(act)
      .catch((error) => announce(describe(error)));
  const made = h("button", { type: "button", className, onclick }, label);
  made.dataset.key = `${label} ${subject}`;
  return made;
}

let noticeTimer = 0;

/** @param {string} text */
export function announce(text) {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byId("notice").replaceChildren(), 6000);
}

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", "", h("span", "", label), control);

/**
 * It stays open, with what was typed, until `act` has succeeded.
 * @param {string} title @param {Child} content
 * @param {string} [verb] @param {() => Promise<string | undefined>} [act] returns what to announce
 */
export function dialog(title, content, verb, act) {
  const error = h("p", { className: "bad", role: "alert" });
  const submit = h("button", "primary", verb);
  const leave = button(verb ? "Cancel" : "Close", title, () => box.close());
  const form = h("form", "", h("h2", "", title), content, error, h("div", "buttons", leave, verb && submit));
  const box = h("dialog", { ariaLabel: title, onclose: () => box.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      announce((await act?.()) ?? "");
      box.close();
    } catch (failure) {
      error.textContent = describe(failure);
      submit.disabled = false;
    }
  };
  document.body.append(box);
  box.showModal();
}

/** @param {number} seconds since 1970 */
export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  const [hours, days] = [Math.floor(minutes / 60), Math.floor(minutes / 1440)];
  const text = days > 0 ? `${days} d ago` : hours > 0 ? `${hours} h ago` : minutes > 0 ? `${minutes} min ago` : "now";
  return h("time", { title: new Date(seconds * 1000).toLocaleString() }, text);
}
