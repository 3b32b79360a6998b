// Single keys that move through a page.

const keysButton = document.getElementById("keys");
keysButton?.setAttribute("aria-pressed", String(localStorage.getItem("keys") !== "off"));
keysButton?.addEventListener("click", () => {
  keysButton.ariaPressed = String(keysButton.ariaPressed !== "true");
  localStorage.setItem("keys", keysButton.ariaPressed === "true" ? "on" : "off");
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
    const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row instanceof HTMLElement).filter((row) => row.checkVisibility());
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
