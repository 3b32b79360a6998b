// Comments on a diff's lines. They are kept in the browser until they are sent together.

import { CHANGED } from "./dom.js";
import { SENT } from "./forms.js";

/** @typedef {{ path: string, line: number, removed: boolean, quote: string, text: string }} Comment */

/** @param {HTMLElement} diff @returns {Comment[]} */
function drafts(diff) {
  return JSON.parse(localStorage.getItem(`comments ${diff.dataset.drafts}`) ?? "[]");
}

/** @param {HTMLElement} diff @param {Comment[]} comments @returns {void} */
function store(diff, comments) {
  const key = `comments ${diff.dataset.drafts}`;
  if (comments.length > 0) localStorage.setItem(key, JSON.stringify(comments));
  else localStorage.removeItem(key);
  fillForm(diff, comments);
}

/** @param {HTMLElement} diff @param {Comment[]} comments @returns {void} */
function fillForm(diff, comments) {
  const [field, count] = [diff.querySelector(".review [name=comments]"), diff.querySelector(".review .count")];
  if (field instanceof HTMLInputElement) field.value = JSON.stringify(comments);
  if (count) count.textContent = comments.length > 0 ? ` (${comments.length})` : "";
}

/** An empty comment on a row. @param {Element} row @returns {Comment} */
function commentOn(row) {
  const [numbers, removed] = [row.querySelector(".gutter"), row.matches(".removed")];
  return {
    path: row.closest(".file")?.getAttribute("data-path") ?? "",
    line: Number(numbers?.getAttribute(removed ? "data-old" : "data-new")),
    removed,
    quote: row.querySelector("code")?.textContent ?? "",
    text: "",
  };
}

/** Puts a comment in place of the one on its line. @param {HTMLElement} diff @param {Comment} comment @returns {void} */
function save(diff, comment) {
  const others = drafts(diff).filter(({ path, line, removed }) => path !== comment.path || line !== comment.line || removed !== comment.removed);
  store(diff, comment.text.trim() ? [...others, comment] : others);
}

/** The text box under a row, which is made if there is none. @param {HTMLElement} diff @param {Element} row @param {string} text @returns {HTMLElement} */
function boxUnder(diff, row, text) {
  const present = row.nextElementSibling?.querySelector(".draft > textarea");
  if (present instanceof HTMLElement) return present;
  const comment = commentOn(row);
  const box = Object.assign(document.createElement("textarea"), { value: text, rows: 2, ariaLabel: `Your comment on line ${comment.line}` });
  const remove = Object.assign(document.createElement("button"), { type: "button", textContent: "Remove" });
  const draft = Object.assign(document.createElement("div"), { className: "draft" });
  box.addEventListener("input", () => save(diff, { ...comment, text: box.value }));
  remove.addEventListener("click", () => {
    save(diff, comment);
    draft.remove();
    row.querySelector("button")?.focus();
  });
  draft.append(box, remove);
  row.after(draft);
  return box;
}

/** Shows the kept comments of every file that has been fetched. @returns {void} */
function showDrafts() {
  for (const diff of document.querySelectorAll("[data-drafts]")) {
    if (!(diff instanceof HTMLElement)) continue;
    const comments = drafts(diff);
    fillForm(diff, comments);
    for (const { path, line, removed, text } of comments) {
      const numbers = removed ? `.removed > [data-old="${line}"]` : `[data-new="${line}"]`;
      const row = diff.querySelector(`[data-path="${CSS.escape(path)}"] ${numbers}`)?.parentElement;
      if (row) boxUnder(diff, row, text);
    }
  }
}

/** @param {Element} button @returns {void} */
function foldAll(button) {
  const files = [...(button.closest(".diff")?.querySelectorAll(".file") ?? [])];
  const open = files.every((file) => !file.hasAttribute("open"));
  for (const file of files) file.toggleAttribute("open", open);
  button.textContent = open ? "Fold all" : "Unfold all";
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const [diff, row, listed] = [target.closest("[data-drafts]"), target.closest(".row"), target.closest(".contents a")];
  if (target.matches("[data-fold]")) foldAll(target);
  if (listed instanceof HTMLAnchorElement) document.querySelector(listed.hash)?.setAttribute("open", "");
  if (!(diff instanceof HTMLElement) || !row) return;
  // A finger may land anywhere on the line. A mouse has the numbers, since it also selects text.
  if (target.matches(".gutter") || matchMedia("(pointer: coarse)").matches) boxUnder(diff, row, "").focus();
});

document.addEventListener(SENT, ({ target }) => {
  const diff = target instanceof Element ? target.closest("[data-drafts]") : null;
  if (diff instanceof HTMLElement) store(diff, []);
});

document.addEventListener(CHANGED, showDrafts);
showDrafts();
