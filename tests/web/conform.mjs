// Checks an OpenAPI document, and real exchanges against it. Prints what is wrong, as a JSON list.

import { readFileSync } from "node:fs";
import SwaggerParser from "@apidevtools/swagger-parser";
import Ajv from "ajv/dist/2020.js";

const { document, exchanges } = JSON.parse(readFileSync(process.argv[2], "utf8"));
await SwaggerParser.validate(structuredClone(document));

// A field that the document does not name is a fault in the document.
for (const schema of Object.values(document.components.schemas)) if (schema.properties) schema.additionalProperties ??= false;
const ajv = new Ajv({ strict: false, validateFormats: false });
// Added once, so that each schema is compiled once.
ajv.addSchema({ components: document.components }, "api");
const faults = [];
const untried = new Set(Object.values(document.paths).flatMap((path) => Object.values(path)));
for (const { method, url, sent, status, reply } of exchanges) {
  const [path, query] = url.split("?");
  const template = Object.keys(document.paths).find((name) => new RegExp(`^${name.replace(/{\w+}/g, "[^/]+")}$`).test(path));
  const operation = document.paths[template][method.toLowerCase()];
  const check = (described, value) => {
    const valid = ajv.compile(JSON.parse(JSON.stringify(described.content["application/json"].schema).replaceAll('"#/', '"api#/')));
    if (!valid(value)) faults.push(`${method} ${url}: ${JSON.stringify(valid.errors[0])}`);
  };
  check(operation.responses[status < 300 ? status : "default"], reply);
  if (status >= 300) continue;
  untried.delete(operation);
  if (sent) check(operation.requestBody, sent);
  for (const name of new URLSearchParams(query).keys()) {
    if (!operation.parameters.some((parameter) => parameter.name === name)) faults.push(`${url}: ${name} is not described`);
  }
}
console.log(JSON.stringify({ faults, untried: [...untried].map(({ operationId }) => operationId) }));
