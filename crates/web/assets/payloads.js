// Large values and a diff's files, which are fetched when they are wanted.

import { CHANGED, REFRESH, announceChange, parse, showRefusal } from "./dom.js";

/** Puts a payload in place of its preview. @param {HTMLAnchorElement} link @returns {Promise<void>} */
async function load(link) {
  const place = link.closest(".payload");
  if (!place || link.ariaBusy) return;
  link.ariaBusy = "true";
  const reply = await fetch(link.href, REFRESH).catch(() => undefined);
  const html = reply?.ok ? await reply.text().catch(() => undefined) : undefined;
  link.ariaBusy = null;
  if (html === undefined) return showRefusal(place, reply);
  place.replaceChildren(parse(html));
  announceChange();
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[data-load]") : null;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  void load(link);
});

const nearby = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !(target instanceof HTMLAnchorElement)) continue;
      nearby.unobserve(target);
      target.removeAttribute("data-unasked");
      void load(target);
    }
  },
  { rootMargin: "600px 0px" },
);

/** @returns {void} */
function watch() {
  for (const link of document.querySelectorAll("a[data-unasked]")) nearby.observe(link);
}

document.addEventListener(CHANGED, watch);
watch();
