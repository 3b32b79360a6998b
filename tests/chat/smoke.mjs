// Has `spine serve` answer one message through npm's telegram-test-api, and prints what the bot said.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import TelegramServer from "telegram-test-api";

const probe = createServer().listen(0, "127.0.0.1");
await once(probe, "listening");
const { port } = probe.address();
await once(probe.close(), "close");

const token = "666:smoke";
const server = new TelegramServer({ port, host: "127.0.0.1", storeTimeout: 600 });
await server.start();
writeFileSync(`${process.env.SPINE_HOME}/config.toml`, `[telegram.main]\napi_url = "http://127.0.0.1:${port}"\nchats = [1]\noperators = [1]\n`);
const spine = spawn(process.argv[2], ["serve", "--listen", "127.0.0.1:0"], { env: { ...process.env, TELEGRAM_TOKEN: token }, stdio: "ignore" });
const client = server.getClient(token);
await client.sendMessage(client.makeMessage("say hello"));
const said = () => server.storage.botMessages.map(({ message }) => message.text).join("\n");
for (let tries = 0; tries < 1200 && !said().includes("tokens"); tries++) await sleep(100);
console.log(said());
spine.kill();
await server.stop();
process.exit();
