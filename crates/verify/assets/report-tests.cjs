// Loaded through NODE_OPTIONS. It has jest and vitest also write their results to a file beside this one.
const fs = require("node:fs");
const path = require("node:path");
const { isMainThread } = require("node:worker_threads");

/** Options with which the command reports in its own way, or runs no test. */
const LEAVE_ALONE = /^(--$|--json|--outputFile|--version|--help|--listTests|--showConfig|--clearCache|list$|bench$|init$)/;

const runner = /\/(jest|vitest)(\.m?js)?$/.exec(process.argv[1] ?? "")?.[1];
const given = process.argv.slice(2);
if (runner && isMainThread && !process.env.SPINE_REPORTING && !given.some((word) => LEAVE_ALONE.test(word))) {
  const file = path.join(__dirname, `${process.pid}.json`);
  // A runner that a test starts is not the check's.
  process.env.SPINE_REPORTING = "1";
  // It stays empty if the runner is ended early.
  fs.writeFileSync(file, "");
  if (runner === "jest") {
    process.argv.push("--json", `--outputFile=${file}`);
  } else {
    if (!given.some((word) => word.startsWith("--reporter"))) process.argv.push("--reporter=default");
    process.argv.push("--reporter=json", `--outputFile.json=${file}`);
  }
}
