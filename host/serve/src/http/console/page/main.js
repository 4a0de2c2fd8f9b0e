// Keeps what the server has said, and shows the view that the address names.

import { activityView } from "./activity.js";
import { button, code, h, notice, refresh, show } from "./dom.js";
import { pluginView, shownState } from "./plugin.js";
import { follow, key, retryNow } from "./server.js";
import { sidebar } from "./sidebar.js";
import { toolView } from "./tool.js";

const MAX_LOG_LINES = 500;
const ICON = "console/icon.svg";

const state = { server: null, isLive: false, plugins: [], tools: new Map(), logs: new Map() };
const activity = activityView(state);
/** A view has a `title`, a `node` and `update()`. Each is kept, so that a form's text outlasts a look elsewhere. */
const views = new Map();
let current = activity;
let isSignedOut = false;

const navigation = sidebar(state, () => enter(true));
const content = h("div");
const banner = h("div", { role: "alert" });
const announcer = h("div.unseen", { role: "status" });
const account = h("div.account");
const connection = h("span");
const main = h("main", { tabindex: -1 }, banner, content);
const menu = button("Browse", () => setMenu(!document.body.classList.contains("browsing")), { class: "menu" });
const shell = [
  button("Skip to the content", () => main.focus(), { class: "skip" }),
  h(
    "header.bar",
    null,
    h("a.brand", { href: "#/" }, h("img", { src: ICON, alt: "" }), "bx-mcp"),
    connection,
    account,
    menu,
  ),
  navigation.node,
  main,
  announcer,
];

function setMenu(isOpen) {
  document.body.classList.toggle("browsing", isOpen);
  menu.setAttribute("aria-expanded", isOpen);
}

function viewAt(address) {
  const [, kind, encoded] = address.match(/^#\/(plugin|tool)\/(.+)$/) ?? [];
  if (!kind) return activity;
  if (!views.has(address)) {
    const name = new URLSearchParams(`name=${encoded}`).get("name");
    views.set(address, (kind === "tool" ? toolView : pluginView)(state, name));
  }
  return views.get(address);
}

function render() {
  navigation.update();
  current.update();
  const [tone, label] = state.isLive ? ["good", "Live"] : ["bad", "Cut off"];
  refresh(connection, h(`span.status.${tone}`, null, label));
}

function enter(takesFocus) {
  if (isSignedOut) return;
  current = viewAt(location.hash);
  document.title = `${current.title} · bx-mcp`;
  setMenu(false);
  show(content, current.node);
  render();
  main.scrollTop = 0;
  if (takesFocus) main.focus();
}

function showAccount({ caller, read_only }) {
  const signOut = () => (key.forget(), location.reload());
  show(
    account,
    read_only && h("span.tag", null, "read-only"),
    h("span.caller", null, caller ?? "local"),
    caller
      ? button("Sign out", signOut, { class: "plain" })
      : button("Use a key", () => askForKey(), { class: "plain" }),
  );
}

/** It removes all that was shown. The next key starts a fresh page, so no caller sees what another left. */
function askForKey(cause) {
  isSignedOut = true;
  key.forget();
  const input = h("input", {
    id: "key",
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
  });
  const submit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    location.reload();
  };
  const door = h(
    "main.door",
    null,
    h("img", { src: ICON, alt: "", width: 40, height: 40 }),
    h("h1", null, "Sign in to bx-mcp"),
    cause && h("div", { role: "alert" }, notice("bad", "You are not let in", h("p", null, cause))),
    h(
      "form",
      { submit },
      h("label", { for: "key" }, "API key or access token"),
      input,
      h("button.primary", null, "Sign in"),
    ),
    h(
      "p",
      null,
      "The server's owner makes a key with ",
      code("bx-mcp key add NAME"),
      ". This tab keeps it until you close it or sign out.",
    ),
    state.server && !state.server.caller && button("Go on with no key", () => location.reload(), { class: "plain" }),
  );
  document.title = "Sign in · bx-mcp";
  document.body.className = "";
  show(document.body, door);
  input.focus();
}

const handlers = {
  server(server) {
    state.server = server;
    // The server treats a wrong key from its own machine as no key.
    if (key.get() && !server.caller) return askForKey("The server does not know this key. It may have been revoked.");
    showAccount(server);
  },
  tools(definitions) {
    state.tools = new Map(definitions.map((tool) => [tool.name, tool]));
  },
  plugins(plugins) {
    const summary = (it) => `${it.name} ${it.version ?? ""} ${shownState(it)}`;
    const known = new Set(state.plugins.map(summary));
    if (state.isLive)
      show(
        announcer,
        plugins
          .map(summary)
          .filter((it) => !known.has(it))
          .join(". "),
      );
    state.plugins = plugins;
  },
  log({ plugin, is_whole, lines }) {
    const earlier = is_whole ? [] : state.logs.get(plugin);
    state.logs.set(plugin, [...earlier, ...lines].slice(-MAX_LOG_LINES));
  },
  // Each update ends with this event.
  calls(calls) {
    activity.add(calls);
    state.isLive = true;
    show(banner);
    if (main.isConnected) render();
    else begin();
  },
};

function begin() {
  document.body.className = "shell";
  show(document.body, shell);
  enter(false);
}

const cause = h("span");
const cutOff = notice(
  "bad",
  "Cut off from the server",
  h(
    "p",
    null,
    cause,
    "What you see may be out of date. This page keeps trying; if it stays cut off, run ",
    code("bx-mcp status"),
    " on the server's machine.",
  ),
  button("Try now", retryNow),
);

function onCutOff(message) {
  if (isSignedOut) return;
  state.isLive = false;
  activity.forgetOpenCalls();
  if (message) refresh(cause, `${message}. `);
  show(banner, cutOff);
  if (main.isConnected) render();
  else begin();
}

addEventListener("hashchange", () => main.isConnected && enter(true));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") setMenu(false);
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  setMenu(true);
  navigation.focus();
});
// The plots move, and open calls age.
setInterval(() => document.hidden || (activity.node.isConnected && activity.update()), 1000);

show(document.body);
const refusal = await follow((name, data) => {
  if (name === "server") show(cause);
  if (!isSignedOut) handlers[name]?.(data);
}, onCutOff);
if (!isSignedOut) askForKey((key.get() || refusal.status === 403) && refusal.message);
