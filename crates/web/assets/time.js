// Tells the server the browser's zone, and keeps running times counting.

import { CHANGED } from "./dom.js";

// The server writes times and counts days in the zone that this cookie names.
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneCookie = `spine_tz=${encodeURIComponent(ownZone)}`;
if (!document.cookie.split("; ").includes(zoneCookie)) {
  document.cookie = `${zoneCookie}; Path=/; Max-Age=31536000; SameSite=Lax`;
  if (document.body.dataset.zone?.replace("Etc/", "") !== ownZone && document.cookie.includes(zoneCookie)) location.reload();
}

/** What the server last said of each, and when. The two clocks need not agree. @type {WeakMap<Element, {said: number, at: number}>} */
const readings = new WeakMap();

/** As the server writes a duration. @param {number} seconds @returns {string} */
function brief(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  if (seconds < 60) return `${rest}s`;
  if (seconds < 3600) return `${minutes}m${String(rest).padStart(2, "0")}s`;
  return `${hours}h${String(minutes).padStart(2, "0")}m`;
}

/** @returns {void} */
function tick() {
  for (const element of document.querySelectorAll("[data-elapsed]")) {
    const said = Number(element.getAttribute("data-elapsed"));
    const known = readings.get(element);
    const reading = known?.said === said ? known : { said, at: Date.now() };
    readings.set(element, reading);
    element.textContent = brief((said + Date.now() - reading.at) / 1000);
  }
}

document.addEventListener(CHANGED, tick);
setInterval(tick, 1000);
tick();
