// Keeps a page current, and adds keys. All HTML comes from the server, which has escaped it.

const { stream, pace, zone } = document.body.dataset;
const feed = document.getElementById("feed");
const MAX_ROWS = 1000;
// The server pings every 15 seconds.
const SILENCE_MS = 40_000;
const REFRESH = { headers: { "Spine-Refresh": "1" } };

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

/** @param {string} html @returns {DocumentFragment} */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * Makes `old` like `fresh`, and leaves focus, selections, typed text and open folds as they are.
 * @param {ChildNode} old @param {ChildNode} fresh @returns {void}
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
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

let refreshing = false;
let stale = false;

/** Fetches the page again for its live parts, once more than asked at most. @returns {Promise<void>} */
async function refresh() {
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
    if (old) old.replaceWith(fresh);
    else if (fresh.hasAttribute("data-patch")) continue;
    else if (newestFirst) feed.prepend(fresh);
    else feed.append(fresh);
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

/** @param {Element} place @param {Response | undefined} reply @returns {Promise<void>} */
async function showRefusal(place, reply) {
  const alert = Object.assign(document.createElement("p"), { className: "refusal", role: "alert" });
  const said = await reply?.json().catch(() => undefined);
  alert.textContent = said?.message ?? "The server did not answer. Try again: a task is never started twice.";
  place.append(alert);
}

/** Each form's key lasts until its request is known to have been answered. @type {WeakMap<HTMLFormElement, string>} */
const keys = new WeakMap();

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const fields = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value));
  if (form.method === "get") {
    event.preventDefault();
    location.assign(`${form.action}?${fields}`);
    return;
  }
  if (!form.hasAttribute("data-act")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector(".refusal")?.remove();
  const key = keys.get(form) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  keys.set(form, key);
  fields.set("key", key);
  const action = event.submitter?.getAttribute("formaction") ?? form.action;
  const reply = await fetch(action, { method: "POST", body: fields, ...REFRESH }).catch(() => undefined);
  form.ariaBusy = null;
  if (reply && reply.status < 500) keys.delete(form);
  if (!reply?.ok) return showRefusal(form, reply);
  form.reset();
  if (new URL(reply.url).pathname === location.pathname) void refresh();
  else location.assign(reply.url);
});

/** Puts a large payload in place of its preview. @param {HTMLAnchorElement} link @returns {Promise<void>} */
async function load(link) {
  const place = link.closest(".payload");
  const reply = await fetch(link.href, REFRESH).catch(() => undefined);
  if (place && reply?.ok) place.replaceChildren(parse(await reply.text()));
  else if (place) await showRefusal(place, reply);
}

const keysButton = document.getElementById("keys");
keysButton?.setAttribute("aria-pressed", String(localStorage.getItem("keys") !== "off"));

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("a[data-load], #pause, #keys") : null;
  if (target instanceof HTMLAnchorElement && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    void load(target);
  } else if (target?.id === "pause") {
    paused = !paused;
    target.textContent = paused ? "Resume" : "Pause";
    target.classList.toggle("primary", paused);
    void follow();
  } else if (target?.id === "keys") {
    target.ariaPressed = String(target.ariaPressed !== "true");
    localStorage.setItem("keys", target.ariaPressed === "true" ? "on" : "off");
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement || target instanceof HTMLSelectElement) {
    if (key === "Enter" && modified) target.form?.requestSubmit();
    if (key === "Escape") target.blur();
    return;
  }
  if (modified || keysButton?.ariaPressed !== "true") return;
  const chosen = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row instanceof HTMLElement);
    rows[Math.max(0, rows.findIndex((row) => row === document.activeElement) + (key === "j" ? 1 : -1))]?.focus();
  } else if (key === "n" && chosen?.parentElement instanceof HTMLDetailsElement) {
    chosen.parentElement.open = true;
    chosen.parentElement.querySelector("textarea")?.focus();
  } else if (key === "n") {
    location.assign("/?new=1");
  } else if (chosen instanceof HTMLElement) {
    chosen.focus();
    chosen.click();
  } else {
    return;
  }
  event.preventDefault();
});

// The server writes times and counts days in the zone that this cookie names.
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneCookie = `spine_tz=${encodeURIComponent(ownZone)}`;
if (!document.cookie.split("; ").includes(zoneCookie)) {
  document.cookie = `${zoneCookie}; Path=/; Max-Age=31536000; SameSite=Lax`;
  if (zone?.replace("Etc/", "") !== ownZone && document.cookie.includes(zoneCookie)) location.reload();
}

document.addEventListener("visibilitychange", () => {
  stale = true;
  void follow();
});
void follow();

/** Publishes one file to the wiki, and says how that went. @param {File} file @param {URLSearchParams} query @returns {Promise<HTMLElement>} */
async function publish(file, query) {
  const line = document.createElement("li");
  const limit = Number(upload?.dataset.limit);
  const tooLarge = file.size > limit && `it is over the limit of ${limit >> 20} MiB`;
  const reply = tooLarge ? undefined : await fetch(`/api/v1/wiki/files?${query}`, { method: "POST", body: file }).catch(() => undefined);
  const said = await reply?.json().catch(() => undefined);
  line.className = reply?.ok ? "good" : "bad";
  if (reply?.ok) line.append(`${said.outcome} `, Object.assign(document.createElement("a"), { href: `//${said.address}`, rel: "noreferrer", text: said.file }));
  else line.append(`${file.name}: ${tooLarge || (said?.message ?? "the server could not be reached; try again")}`);
  return line;
}

const upload = document.getElementById("upload");
upload?.addEventListener("submit", async (event) => {
  event.preventDefault();
  event.stopPropagation();
  if (!(upload instanceof HTMLFormElement) || upload.ariaBusy) return;
  upload.ariaBusy = "true";
  const fields = new FormData(upload);
  const [files, typed, list] = [fields.getAll("files"), String(fields.get("name")).trim(), document.getElementById("uploaded")];
  list?.replaceChildren();
  for (const file of files.filter((file) => file instanceof File)) {
    const asset = !/\.html?$/i.test(file.name);
    const ending = file.name.match(/\.[^.]+$/)?.[0] ?? "";
    const own = asset ? file.name : file.name.slice(0, -ending.length);
    const isFolder = files.length > 1 || typed.endsWith("/");
    // An asset keeps its ending, which decides its type. A page is in no folder.
    const named = !asset || /\.[^./]+$/.test(typed) ? typed : typed + ending;
    const name = !typed || (isFolder && !asset) ? own : isFolder ? `${typed.replace(/\/$/, "")}/${own}` : named;
    const query = { register: String(fields.get("register")), name, asset: String(asset), replace: String(fields.has("replace")) };
    list?.append(await publish(file, new URLSearchParams(query)));
  }
  upload.ariaBusy = null;
});
