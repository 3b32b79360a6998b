// Sends forms without leaving the page, so that a refusal keeps what was typed.

import { CHANGED, REFRESH, showRefusal } from "./dom.js";
import { refresh } from "./live.js";

/** A second tap comes sooner than this, and nobody reads a request faster. */
const HOLD_MS = 1200;
/** Words that were typed while a form was being sent, for the page that it led to. */
const CARRIED = "carried";

/** Sent to a form once the server has accepted it. */
export const SENT = "spine:sent";

/** Each form's key lasts until its request is known to have been answered. @type {WeakMap<HTMLFormElement, string>} */
const keys = new WeakMap();

let release = 0;
let weightyForms = "";

/** @param {boolean} held @returns {void} */
function setHeld(held) {
  for (const button of document.querySelectorAll("[data-weighty] button")) button.ariaDisabled = held ? "true" : null;
}

/** For a moment, the buttons that approve, cancel or spend ignore taps. @returns {void} */
function hold() {
  clearTimeout(release);
  setHeld(true);
  release = setTimeout(() => setHeld(false), HOLD_MS);
}

/** One that has come or gone may have put another where a finger already is. @returns {void} */
function holdIfMoved() {
  const present = [...document.querySelectorAll("[data-weighty]")].map((form) => `#${form.id}`).join();
  if (present !== weightyForms) hold();
  weightyForms = present;
}

/** Takes what was sent out of a form's text boxes. @param {HTMLFormElement} form @param {URLSearchParams} sent @returns {void} */
function clearSent(form, sent) {
  for (const box of form.querySelectorAll("textarea")) {
    const text = sent.get(box.name) ?? "";
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length).trimStart();
  }
}

/** @param {HTMLFormElement} form @param {string} action @param {URLSearchParams} fields @returns {Promise<void>} */
async function send(form, action, fields) {
  form.ariaBusy = "true";
  form.querySelector(":scope > .refusal")?.remove();
  const key = keys.get(form) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  keys.set(form, key);
  fields.set("key", key);
  const reply = await fetch(action, { method: "POST", body: fields, ...REFRESH }).catch(() => undefined);
  // A redirect shows that it was done, whatever became of the page that it led to.
  const isDone = reply !== undefined && (reply.ok || reply.redirected);
  if (isDone || (reply && reply.status < 500)) keys.delete(form);
  if (form.hasAttribute("data-weighty")) hold();
  if (!isDone) {
    form.ariaBusy = null;
    return showRefusal(form, reply);
  }
  clearSent(form, fields);
  form.dispatchEvent(new Event(SENT, { bubbles: true }));
  if (document.body.dataset.stream && (form.closest("[data-stay]") || new URL(reply.url).pathname === location.pathname)) {
    form.ariaBusy = null;
    return refresh();
  }
  // It stays busy, so that a tap while the next page loads starts nothing.
  sessionStorage.setItem(CARRIED, form.querySelector("textarea")?.value ?? "");
  location.assign(reply.url);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || event.defaultPrevented) return;
  const fields = new URLSearchParams([...new FormData(form, event.submitter)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value));
  if (form.method === "get") {
    event.preventDefault();
    location.assign(`${form.action}?${fields}`);
  } else if (form.hasAttribute("data-act")) {
    event.preventDefault();
    if (form.ariaBusy || event.submitter?.ariaDisabled) return;
    void send(form, event.submitter?.getAttribute("formaction") ?? form.action, fields);
  }
});

// The back button can bring a page back as it was left.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

const say = document.querySelector("#say textarea");
if (say instanceof HTMLTextAreaElement && !say.value) say.value = sessionStorage.getItem(CARRIED) ?? "";
sessionStorage.removeItem(CARRIED);

document.addEventListener(CHANGED, holdIfMoved);
holdIfMoved();
