// The console, in headless Chromium.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { binary, sandbox } from "./support.mjs";

const TOOLS = readFileSync(join(import.meta.dirname, "../fixtures/console_tools.py"), "utf8");
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const MARKUP = `<img src=x onerror="document.title='ran'"><a href="/away">中文</a>`;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
after(() => browser.close());

async function serve(t, env, ...flags) {
  const server = spawn(binary, ["start", "--type", "test", ...flags], { env, stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => server.kill("SIGKILL"));
  for await (const line of createInterface(server.stdout)) return { server, url: line.split(" ").at(-1) };
  assert.fail("the server did not start");
}

function withTools(t) {
  const { env } = sandbox(t);
  mkdirSync(join(env.MCP_PLUGIN_DIR, "test"));
  const file = join(env.MCP_PLUGIN_DIR, "trips.py");
  const save = (text) => (writeFileSync(`${file}~`, text), renameSync(`${file}~`, file));
  save(TOOLS);
  return { env, file, save };
}

/** The test fails on any exception or breach of the policy in the page, and on any request outside `url`. */
async function open(t, url, route = "") {
  const page = await browser.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on(
    "request",
    (it) =>
      /^(console[/\w.]*|mcp)$/.test(it.url().replace(url, "")) || it.url().startsWith("data:") || faults.push(it.url()),
  );
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(`${url}console${route}`);
  return page;
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const sees = (scope, text) => scope.getByText(text).first().waitFor();
const result = (page) => page.getByRole("region", { name: "Result" });

function call(url, name, values, key = "") {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } });
  return fetch(url, { method: "POST", body, headers: { Authorization: `Bearer ${key}` } }).then((it) => it.json());
}

test("a form made from a schema runs its tool, and goes to JSON and back", { timeout: 60_000 }, async (t) => {
  const { url } = await serve(t, withTools(t).env, "--port", "0");
  const page = await open(t, url, "#/tool/plan");
  await page.getByLabel("title").fill("北京");
  await page.getByLabel("mode").selectOption("rail");
  await page.getByLabel("flexible").selectOption("false");
  await page.getByLabel("budget").fill("many");
  await press(page, "Run");
  assert.equal(await page.getByLabel("budget").evaluate((it) => it.validationMessage), "Type a number.");
  await page.getByLabel("budget").fill("9007199254740993");
  await press(page, "Add an item to stops");
  await page.keyboard.type("Xi'an");
  await page.getByLabel("nights").fill("2");
  await page.getByLabel("extras").fill('{"a": [1]}');
  await press(page, "Fill in next");
  await page.keyboard.type("home");
  await press(page, "JSON");
  await press(page, "Form");
  await page.getByLabel("title").first().press("Control+Enter");
  const echoed = await result(page).locator("pre.json").textContent();
  assert.match(echoed, /9007199254740993/);
  const { budget: _, ...rest } = JSON.parse(echoed);
  const stops = [{ city: "Xi'an", nights: 2 }];
  assert.deepEqual(rest, {
    title: "北京",
    mode: "rail",
    flexible: false,
    stops,
    next: { title: "home" },
    extras: { a: [1] },
  });

  await press(page, "JSON");
  await page.getByLabel("Arguments as JSON").fill('{"title": "x", "mode": "air"}');
  await press(page, "Form");
  await sees(page, "The form cannot hold these arguments");
  await press(page, "Run");
  await sees(result(page), /rail.*road/);
});

test("text from plugins and callers stays text, and only plain images are drawn", { timeout: 60_000 }, async (t) => {
  const { url } = await serve(t, withTools(t).env, "--port", "0");
  const page = await open(t, url, "#/tool/reply");
  await sees(page, "<b>reply</b> is for tests.");
  const content = [
    { type: "text", text: MARKUP },
    { type: "image", mimeType: "image/png", data: PIXEL },
    { type: "image", mimeType: "image/svg+xml", data: btoa("<svg><script>document.title='ran'</script></svg>") },
    { type: "resource_link", name: "link", uri: "javascript:document.title='ran'" },
  ];
  await page.getByLabel("content", { exact: true }).fill(JSON.stringify(content));
  await press(page, "Run");
  for (const text of [MARKUP, "<svg><script>", "javascript:"]) await sees(result(page), text);
  assert.equal(
    await result(page)
      .locator("img")
      .evaluate((it) => it.decode().then(() => it.naturalWidth)),
    1,
  );
  assert.equal(await result(page).locator("a, svg, script").count(), 0);

  await Promise.all([call(url, MARKUP, {}), call(url, "say", { text: MARKUP })]);
  for (const link of [/^Activity/, /^trips/]) {
    await page.getByRole("navigation").getByRole("link", { name: link }).click();
    await page.getByRole("heading", { name: link, level: 1 }).waitFor();
    await sees(page, MARKUP);
    assert.equal(await page.locator("main img, [href='/away']").count(), 0);
  }
});

test(
  "calls show and are plotted as they happen, and can be cancelled, all by keyboard in a narrow window",
  { timeout: 60_000 },
  async (t) => {
    const { url } = await serve(t, withTools(t).env, "--port", "0");
    const page = await open(t, url);
    await page.setViewportSize({ width: 360, height: 700 });
    await sees(page, "No calls yet");
    const waiting = call(url, "wait", {});
    await page.getByRole("button", { name: "Cancel wait" }).press("Enter");
    assert.match((await waiting).result.content[0].text, /cancelled/);
    await call(url, "plan", {});
    await sees(page.getByRole("table"), "invalid");
    await sees(page, "2 in the last minute");
    assert.notEqual(await page.locator("rect.failures").count(), 0);

    const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    assert.equal(await page.locator("main").evaluate((it) => it.scrollWidth), 360);

    await page.keyboard.type("/wai\n");
    await page.getByRole("heading", { name: "trips / wait" }).waitFor();
    // The plugin's link, the two modes, and then Run.
    for (const key of ["Tab", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await sees(result(page), "half way");
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await sees(result(page), "The plugin was told to stop");
    await page.getByRole("link", { name: "bx-mcp" }).press("Enter");
    await page.getByText("1 call open").waitFor({ state: "detached" });
    await sees(page, "3 in the last minute");
  },
);

test(
  "a crash, a bad file, a reload, a removal and a lost server show with no refresh",
  { timeout: 60_000 },
  async (t) => {
    const { env, file, save } = withTools(t);
    const { url, server } = await serve(t, env, "--port", "0");
    const page = await open(t, url, "#/plugin/trips");
    await sees(page, "It is ready for calls");
    await call(url, "die", {});
    await sees(page, "1 crash so far");
    await sees(page.getByRole("log"), /Crashed: .*3/);

    save(`${TOOLS}\nraise ValueError("on purpose")`);
    await sees(page.getByRole("log"), /Not loaded: .*on purpose/s);
    await call(url, "plan", { title: "" });
    await sees(page, "It is served in its last good version");
    save(TOOLS.replace('"wait", {}', '"linger", {}'));
    await sees(page.getByRole("navigation"), "linger");
    assert.equal(await page.locator(".notice").count(), 0);
    rmSync(file);
    await sees(page, "There is no such plugin");
    await page.getByRole("link", { name: "Activity" }).click();
    await sees(page, "bx-mcp plugin new NAME");

    server.kill("SIGTERM");
    await sees(page, "Cut off from the server");
    if (server.exitCode === null) await once(server, "exit");
    save(TOOLS);
    await serve(t, env, "--port", new URL(url).port);
    await sees(page.getByRole("navigation"), "trips");
    assert.equal(await page.getByText("Cut off").count(), 0);
  },
);

test("below a proxy's path, it asks for a key, and empties when that is revoked", { timeout: 60_000 }, async (t) => {
  const { env } = withTools(t);
  const key = execFileSync(binary, ["key", "add", "ann"], { env, encoding: "utf8" }).trim();
  let upstream;
  const proxy = createServer((incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const passed = request(upstream + url.replace("/team/bx/", ""), { method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(passed.on("error", () => outgoing.destroy()));
  }).listen(0, "127.0.0.1");
  t.after(() => proxy.close().closeAllConnections());
  await once(proxy, "listening");
  const url = `http://127.0.0.1:${proxy.address().port}/team/bx/`;
  upstream = (await serve(t, { ...env, MCP_REQUIRE_AUTH: "1" }, "--port", "0", "--public-url", url)).url;

  const page = await open(t, url, "/#/tool/say");
  await page.getByLabel("API key").fill("wrong");
  await page.keyboard.press("Enter");
  await sees(page, "You are not let in");
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
  await page.getByLabel("text", { exact: true }).fill("ann's diary");
  await page.keyboard.press("Enter");
  await sees(result(page), "ann's diary");

  execFileSync(binary, ["key", "revoke", "ann"], { env });
  await sees(page, "You are not let in");
  assert.doesNotMatch(await page.content(), /diary|trips/);
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});
