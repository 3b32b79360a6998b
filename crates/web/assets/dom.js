// Putting the server's HTML and refusals into the page.

/** Asks the server for only the parts of a page that can change. */
export const REFRESH = { headers: { "Spine-Refresh": "1" } };
/** The script sets these, and the server knows nothing of them. */
const OWN_ATTRIBUTES = ["open", "aria-busy", "aria-disabled"];

/** Sent to the document whenever the script has put new HTML into it. */
export const CHANGED = "spine:changed";

/** @returns {void} */
export function announceChange() {
  document.dispatchEvent(new Event(CHANGED));
}

/** @param {string} html @returns {DocumentFragment} */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * Makes `old` like `fresh`, and leaves focus, selections, typed text and open folds as they are.
 * @param {ChildNode} old @param {ChildNode} fresh @returns {void}
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const alerts = [...old.children].filter((child) => child.matches(".refusal"));
  const named = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of named) if (!wanted.has(id)) child.remove();
  for (const alert of alerts) alert.remove();
  const children = [...fresh.childNodes];
  children.forEach((child, place) => {
    const here = old.childNodes[place] ?? null;
    const id = child instanceof Element ? child.id : "";
    const twin = id ? named.get(id) : here instanceof Element && here.id ? undefined : here;
    if (twin !== here || !twin) old.insertBefore(twin ?? child, here);
    if (twin) morph(twin, child);
  });
  while (old.childNodes.length > children.length) old.lastChild?.remove();
  old.append(...alerts);
}

/** @param {Element} place @param {Response | undefined} reply @returns {Promise<void>} */
export async function showRefusal(place, reply) {
  const alert = Object.assign(document.createElement("p"), { className: "refusal", role: "alert" });
  const said = await reply?.json().catch(() => undefined);
  alert.textContent = said?.message ?? "The server did not answer. Try again: nothing is done twice.";
  const href = reply?.headers.get("Location");
  if (href) alert.append(" ", Object.assign(document.createElement("a"), { href, text: "Open it" }));
  place.querySelector(":scope > .refusal")?.remove();
  place.append(alert);
}
