// The wiki's upload form.

/** @typedef {{ message?: string, outcome?: string, file?: string, address?: string, warning?: string }} Reply */

/** The name that a file is published under. @param {File} file @param {boolean} asset @param {string} typed @param {boolean} several @returns {string} */
function nameOf(file, asset, typed, several) {
  const ending = file.name.match(/\.[^.]+$/)?.[0] ?? "";
  const isFolder = several || typed.endsWith("/");
  // A page is in no folder.
  if (!asset) return typed && !isFolder ? typed : file.name.slice(0, file.name.length - ending.length);
  if (!typed) return file.name;
  if (isFolder) return `${typed.replace(/\/$/, "")}/${file.name}`;
  // An asset's ending decides its type, and the dot in "logo-1.2" is no ending.
  const plain = (/** @type {string} */ name) => name.toLowerCase().replace(/\.jpeg$/, ".jpg");
  return plain(typed).endsWith(plain(ending)) ? typed : typed + ending;
}

/** `fetch` cannot tell how far an upload has got. @param {File} file @param {URLSearchParams} query @param {HTMLProgressElement} bar @returns {Promise<Reply>} */
function post(file, query, bar) {
  return new Promise((done) => {
    const request = new XMLHttpRequest();
    request.open("POST", `/api/v1/wiki/files?${query}`);
    request.responseType = "json";
    request.upload.addEventListener("progress", ({ loaded }) => (bar.value = loaded));
    request.addEventListener("loadend", () => done(request.response ?? { message: "the server could not be reached; try again" }));
    request.send(file);
  });
}

/** Publishes one file, and says in `line` how that went. @param {HTMLFormElement} form @param {FormData} fields @param {File} file @param {HTMLElement} line @returns {Promise<boolean>} */
async function publish(form, fields, file, line) {
  const [limit, kind, register] = [Number(form.dataset.limit), fields.get("kind"), String(fields.get("register"))];
  const asset = kind === "asset" || !/\.html?$/i.test(file.name);
  const name = nameOf(file, asset, String(fields.get("name")).trim(), fields.getAll("files").length > 1);
  const bar = Object.assign(document.createElement("progress"), { max: file.size || 1, value: 0, ariaLabel: file.name });
  line.append(`${file.name} `, bar);
  /** @type {Reply} */
  let reply;
  if (file.size > limit) reply = { message: `it is over the limit of ${limit >> 20} MiB` };
  else if (asset && kind === "page") reply = { message: "it is not HTML, so it cannot be a page. Publish it as an asset, or convert it first." };
  else reply = await post(file, new URLSearchParams({ register, name, asset: String(asset), replace: String(fields.has("replace")) }), bar);
  if (!reply.address) {
    Object.assign(line, { className: "bad", textContent: `${file.name}: ${reply.message}` });
    return false;
  }
  const href = form.dataset.servedAt?.replace("{}", register) + reply.address.slice(reply.address.indexOf("/"));
  line.className = "good";
  line.replaceChildren(`${reply.outcome} `, Object.assign(document.createElement("a"), { href, rel: "noreferrer", text: reply.file }), asset ? ", an asset" : ", a page");
  if (reply.warning) {
    const history = `/wiki/history?${new URLSearchParams({ register, name })}`;
    const warning = Object.assign(document.createElement("p"), { className: "warn" });
    warning.append(`Note: ${reply.warning}. `, Object.assign(document.createElement("a"), { href: history, text: "See its history" }));
    line.append(warning);
  }
  return true;
}

/** The next file must not overwrite this one. `reset` would bring back the name that the page came with. @param {HTMLFormElement} form @returns {void} */
function clear(form) {
  for (const field of form.querySelectorAll("[name=files], [name=name], [name=kind], [name=replace]")) {
    if (field instanceof HTMLInputElement && field.type === "checkbox") field.checked = false;
    else if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = "";
  }
}

const form = document.getElementById("upload");
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(form instanceof HTMLFormElement) || form.ariaBusy) return;
  form.ariaBusy = "true";
  const [fields, list] = [new FormData(form), document.getElementById("uploaded")];
  let published = false;
  list?.replaceChildren();
  for (const file of fields.getAll("files").filter((file) => file instanceof File)) {
    const line = document.createElement("li");
    list?.append(line);
    if (await publish(form, fields, file, line)) published = true;
  }
  if (published) clear(form);
  form.ariaBusy = null;
});
