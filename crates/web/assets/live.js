// Keeps a page current.

import { REFRESH, announceChange, morph, parse } from "./dom.js";

const { stream, pace } = document.body.dataset;
const feed = document.getElementById("feed");
const MAX_ROWS = 1000;
// The server pings every 15 seconds.
const SILENCE_MS = 40_000;

let cursor = document.body.dataset.cursor ?? "0";
let paused = false;
/** @type {AbortController | undefined} */
let connection;

/** @param {number} ms @returns {Promise<void>} */
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));

/** @param {string} text @returns {void} */
function announce(text) {
  const notice = document.getElementById("offline");
  if (notice && notice.textContent !== text) notice.textContent = text;
}

let refreshing = false;
let stale = false;

/** Fetches the page again for its live parts, once more than asked at most. @returns {Promise<void>} */
export async function refresh() {
  stale = true;
  if (refreshing || !document.querySelector("[data-live]")) return;
  refreshing = true;
  while (stale && !document.hidden) {
    stale = false;
    try {
      const reply = await fetch(location.href, REFRESH);
      if (reply.ok) {
        const page = new DOMParser().parseFromString(await reply.text(), "text/html");
        document.title = page.title;
        for (const fresh of page.querySelectorAll("[data-live]")) {
          const old = document.getElementById(fresh.id);
          if (old) morph(old, fresh);
        }
        announceChange();
      }
    } catch {
      // The stream reports the outage, and refreshes when it is back.
    }
    await sleep(Number(pace ?? 1000));
  }
  refreshing = false;
}

/** Adds new events to the feed, or puts them in place of what has their id. @param {string} html @returns {void} */
function patch(html) {
  if (!feed) return;
  const newestFirst = feed.hasAttribute("data-newest-first");
  const end = feed.getBoundingClientRect().bottom;
  for (const fresh of [...parse(html).children]) {
    const old = document.getElementById(fresh.id);
    if (fresh.hasAttribute(old ? "data-keep" : "data-patch")) continue;
    const into = fresh.getAttribute("data-into");
    const list = (into && document.getElementById(into)) || feed;
    if (old) old.replaceWith(fresh);
    else if (newestFirst) list.prepend(fresh);
    else list.append(fresh);
  }
  const older = document.getElementById("older");
  if (older instanceof HTMLAnchorElement && feed.childElementCount > MAX_ROWS) {
    while (feed.childElementCount > MAX_ROWS) feed.lastElementChild?.remove();
    const url = new URL(older.href);
    url.searchParams.set("before", feed.lastElementChild?.getAttribute("data-seq") ?? "");
    Object.assign(older, { href: url.href, hidden: false });
  }
  // Whoever has scrolled to the transcript's end stays there.
  if (!newestFirst && scrollY > 0 && end > 0 && end < innerHeight) scrollBy(0, feed.getBoundingClientRect().bottom - end);
}

/**
 * Reads the stream until it breaks. `EventSource` would hide the status, and give up on a proxy's 502.
 * @param {AbortSignal} stopped @returns {Promise<void>}
 */
async function listen(stopped) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  const reply = await fetch(`${stream}&after=${cursor}`, { signal: AbortSignal.any([stopped, silence.signal]) });
  // Logged out, or the timeline was replaced.
  if (reply.status === 401 || reply.status === 410) location.reload();
  if (!reply.ok || !reply.body) return;
  announce("");
  document.body.dataset.connected = "true";
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk = await reader.read(); !chunk.done && !stopped.aborted; chunk = await reader.read()) {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
    const messages = (rest + chunk.value).split("\n\n");
    rest = messages.pop() ?? "";
    for (const message of messages) {
      const [, id, data] = /^id: (\S+)\ndata: (.*)$/s.exec(message) ?? [];
      if (id && data) {
        patch(JSON.parse(data));
        cursor = id;
      }
      // A ping brings ages and children up to date.
      if (!message.startsWith("retry") || stale) void refresh();
    }
  }
}

/** A hidden tab lets go, since a browser allows only six connections to a server. @returns {Promise<void>} */
async function follow() {
  connection?.abort();
  const { signal } = (connection = new AbortController());
  delete document.body.dataset.connected;
  while (stream && !paused && !document.hidden && !signal.aborted) {
    await listen(signal).catch(() => {});
    if (signal.aborted) return;
    stale = true;
    delete document.body.dataset.connected;
    await sleep(1000);
    if (!signal.aborted) announce("Not connected. What you see may be out of date; trying again…");
  }
}

document.getElementById("pause")?.addEventListener("click", ({ currentTarget: button }) => {
  if (!(button instanceof HTMLElement)) return;
  paused = !paused;
  button.textContent = paused ? "Resume" : "Pause";
  button.classList.toggle("primary", paused);
  void follow();
});

document.addEventListener("visibilitychange", () => {
  stale = true;
  void follow();
});
void follow();
