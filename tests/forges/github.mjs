// A stand-in for one repository on GitHub. Every request and reply is held to GitHub's own description of its API.
// Arguments: that description, and a bare repository. `/state` reads the state, and merges a patch into it.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Ajv from "ajv";

// OpenAPI 3.0 says `nullable` where JSON Schema has a type for it.
const api = JSON.parse(readFileSync(process.argv[2], "utf8"), (_, value) => {
  if (value?.nullable !== true) return value;
  delete value.nullable;
  return { anyOf: [{ type: "null" }, value] };
});
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false, code: { optimize: false } });
ajv.addSchema({ components: { schemas: api.components.schemas } }, "api");
const follow = (node) => (node?.$ref ? follow(node.$ref.split("/").slice(1).reduce((inner, key) => inner[key], api)) : node);
const git = (...args) => execFileSync("git", ["-C", process.argv[3], ...args], { encoding: "utf8" }).trim();

// The least that a schema allows, with the given values in place.
function filled(node, given) {
  const schema = follow(node);
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return given == null && choices[0].type === "null" ? null : filled(choices.find(({ type }) => type !== "null"), given);
  if (schema.allOf) return Object.assign({}, ...schema.allOf.map((part) => filled(part, given)));
  if (schema.type === "array") return (given ?? []).map((item) => filled(schema.items, item));
  if (schema.type !== "object" && !schema.properties) return given ?? schema.enum?.[0] ?? { string: "", boolean: false }[schema.type] ?? 0;
  const names = new Set([...(schema.required ?? []), ...Object.keys(given ?? {})]);
  return Object.fromEntries([...names].filter((name) => schema.properties?.[name]).map((name) => [name, filled(schema.properties[name], given?.[name])]));
}

const state = { issues: [], events: {}, comments: [], reviews: [], lines: [], pulls: [], statuses: [], runs: [], edited: null, refusals: [], faults: [], counted: 0, free: 0 };
const time = () => new Date().toISOString().replace(/\.\d+/, "");
const bot = { login: "bot" };
const labelled = (issue) => ({ ...issue, labels: undefined, exactLabels: issue.labels });
const shown = (pull) => ({ ...pull, head: { ...pull.head, sha: git("rev-parse", pull.head.ref) } });
const pullAt = ({ pull_number }) => state.pulls.find(({ number }) => number === +pull_number);
const routes = {
  "users/get-authenticated": () => bot,
  "repos/get": () => ({ default_branch: "main" }),
  "repos/get-branch": ({ branch }) => ({ commit: { sha: git("rev-parse", branch) } }),
  "issues/list-for-repo": () => state.issues.map(labelled),
  "issues/get": ({ issue_number }) => labelled(state.issues.find(({ number }) => number === +issue_number)),
  "issues/list-events": ({ issue_number }) => state.events[issue_number] ?? [],
  "issues/list-comments": ({ issue_number }) => state.comments.filter(({ on }) => on === +issue_number),
  "issues/create-comment": ({ issue_number }, { body }) => state.comments[state.comments.push({ id: state.comments.length + 1, on: +issue_number, user: bot, body, created_at: time() }) - 1],
  "issues/update-comment": ({ comment_id }, body) => Object.assign(state.comments[comment_id - 1], body),
  "pulls/list": () => state.pulls.map(shown),
  "pulls/get": (path) => shown(pullAt(path)),
  "pulls/update": (path, body) => shown(Object.assign(pullAt(path), body)),
  "pulls/create": (_, { head, base, ...rest }) => {
    const number = 100 + state.pulls.length;
    state.pulls.push({ ...rest, number, state: "open", html_url: `pull/${number}`, head: { ref: head }, base: { ref: base } });
    return shown(state.pulls.at(-1));
  },
  "pulls/list-reviews": () => state.reviews,
  "pulls/list-review-comments": () => state.lines,
  "pulls/merge": (path, { sha, commit_title }) => {
    const pull = pullAt(path);
    if (pull.draft || sha !== shown(pull).head.sha) state.faults.push("merged a draft, or another commit");
    git("update-ref", "refs/heads/main", git("commit-tree", `${sha}^{tree}`, "-p", "main", "-m", commit_title));
    Object.assign(pull, { state: "closed", merged: true, merge_commit_sha: git("rev-parse", "main") });
    return { merged: true };
  },
  "repos/create-commit-status": ({ sha }, body) => state.statuses[state.statuses.push({ ...body, sha }) - 1],
  "repos/get-combined-status-for-ref": ({ ref }) => ({ statuses: state.statuses.filter(({ sha }) => sha === ref).slice(-1) }),
  "checks/list-for-ref": ({ ref }) => ({ check_runs: state.runs.filter(({ head_sha }) => (head_sha ?? ref) === ref) }),
  "actions/download-job-logs-for-workflow-run": () => null,
};
const operations = Object.entries(api.paths).flatMap(([template, methods]) =>
  Object.entries(methods).filter(([, { operationId }]) => routes[operationId]).map(([method, operation]) =>
    ({ method: method.toUpperCase(), operation, pattern: new RegExp(`^/api/v3${template.replace(/{(\w+)}/g, "(?<$1>[^/]+)")}$`) })));

const validators = new Map();
function check(what, schema, value) {
  if (!validators.has(schema)) validators.set(schema, ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/components', '"api#/components'))));
  const valid = validators.get(schema);
  if (!valid(value)) state.faults.push(`${what}: ${JSON.stringify(valid.errors[0])}`);
}

function answer({ method, url, headers }, body) {
  const { pathname, searchParams } = new URL(url, "http://localhost");
  if (pathname === "/state") return [200, Object.assign(state, body)];
  if (pathname === "/blob") return [200, "error: unused import on line 3"];
  if (headers.authorization !== "Bearer gh-t0ken-1234" || !headers["user-agent"]) state.faults.push(`${url} lacks a header`);
  if (state.refusals.length) return state.refusals.shift();
  if (pathname === "/api/graphql") {
    if (body.query.includes("markPullRequestReadyForReview")) state.pulls[0].draft = false;
    return [200, { data: { repository: { issue: { lastEditedAt: state.edited } } } }];
  }
  const { operation, pattern } = operations.find((route) => route.method === method && route.pattern.test(pathname));
  const parameters = (operation.parameters ?? []).map(follow);
  for (const [name, value] of searchParams) {
    const parameter = parameters.find((known) => known.name === name);
    if (parameter) check(url, parameter.schema, /^\d+$/.test(value) ? +value : value);
    else state.faults.push(`${url}: no parameter ${name}`);
  }
  if (operation.requestBody) {
    const { schema } = operation.requestBody.content["application/json"];
    check(url, schema, body);
    const known = (schema.anyOf?.[1] ?? schema).properties;
    for (const name of Object.keys(body)) if (!known[name]) state.faults.push(`${url}: no field ${name}`);
  }
  let given = routes[operation.operationId](pattern.exec(pathname).groups ?? {}, body);
  if (given === null) return [302, {}, { location: `http://${headers.host}/blob` }];
  // Its pages are short, so that every list has several.
  const [more, page] = [{}, +(searchParams.get("page") ?? 1)];
  if (Array.isArray(given)) {
    if (given.length > 2 * page) more.link = `<${pathname}?page=${page + 1}>; rel="next"`;
    given = given.slice(2 * page - 2, 2 * page);
  }
  const status = Object.keys(operation.responses).find((code) => code.startsWith("2"));
  const { schema } = follow(operation.responses[status]).content["application/json"];
  const reply = filled(schema, given);
  // A label has one of several shapes, which `filled` does not choose among.
  [given].flat().forEach((item, index) => item.exactLabels && ([reply].flat()[index].labels = item.exactLabels));
  check(`the reply to ${url}`, schema, reply);
  more.etag = `"${createHash("sha1").update(JSON.stringify([reply, more.link])).digest("hex")}"`;
  const isUnchanged = headers["if-none-match"] === more.etag;
  state[isUnchanged ? "free" : "counted"]++;
  return isUnchanged ? [304] : [+status, reply, more];
}

const server = createServer(async (request, response) => {
  const text = Buffer.concat(await request.toArray()).toString();
  let [status, reply, headers] = [500];
  try {
    [status, reply, headers] = answer(request, text ? JSON.parse(text) : undefined);
  } catch (error) {
    state.faults.push(`${request.method} ${request.url}: ${error}`);
  }
  response.writeHead(status, headers).end(JSON.stringify(reply));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
