// The first view: what needs attention, the plots, and the caller's calls.

import { charts } from "./chart.js";
import {
  button,
  clock,
  code,
  count,
  duration,
  empty,
  h,
  linkTo,
  notice,
  refresh,
  sentence,
  show,
  status,
  toneOf,
} from "./dom.js";
import { troubleOf } from "./plugin.js";
import { cancelCall } from "./server.js";

const MAX_ENDED = 100;

export function activityView(state) {
  const plots = charts();
  const [attention, rows, summary, list] = [h("div"), h("tbody"), h("span.aside"), h("div.card.flush")];
  const columns = [
    ["Began", "when"],
    ["Call", "what"],
    ["Plugin", "plugin"],
    ["State", "state"],
    ["Time", "time"],
    ["Action", "action"],
  ];
  const heading = ([label, kind]) =>
    h(`th.${kind}`, { scope: "col" }, h(kind === "action" ? "span.unseen" : "span", null, label));
  const table = h(
    "table.calls",
    { tabindex: -1, "aria-label": "Your calls" },
    h("thead", null, h("tr", null, columns.map(heading))),
    rows,
  );
  const noCalls = empty(
    "No calls yet",
    "Pick a tool and run it, or give an MCP client the address ",
    code(new URL("mcp", location).href),
    ". Your calls show here as they happen.",
  );
  const node = h(
    "div",
    null,
    h("h1", null, "Activity"),
    attention,
    plots.node,
    h("div.heading", null, h("h2", null, "Your calls"), summary),
    list,
  );
  let [open, ended, openCount] = [new Map(), [], 0];

  function row(call, action) {
    const began = Date.now() - call.ms;
    const isTool = call.kind === "tool";
    const name =
      isTool && state.tools.has(call.name)
        ? h("a", { href: linkTo("tool", call.name) }, call.name)
        : h("span", null, call.name);
    const [plugin, outcome, time] = [
      h("td.plugin", null, call.plugin),
      h("td.state", null, status(call.state)),
      h("td.time", null, duration(call.ms)),
    ];
    const what = h(
      "td.what",
      null,
      !isTool && h("span.tag", null, call.kind),
      name,
      call.cause && h("small", { title: call.cause }, call.cause),
    );
    const node = h(
      "tr",
      null,
      h("td.when", null, clock(began)),
      what,
      plugin,
      outcome,
      time,
      h("td.action", null, action),
    );
    return { node, began, plugin, outcome, time };
  }

  function openRow(call) {
    const cancel = button(
      "Cancel",
      async () => {
        cancel.textContent = "Cancelling";
        await cancelCall(call.id).catch(() => (cancel.textContent = "Cancel"));
      },
      { "aria-label": `Cancel ${call.name}`, class: "small" },
    );
    const made = open.get(call.id) ?? row(call, cancel);
    made.node.className = "open";
    refresh(made.plugin, call.plugin);
    refresh(made.outcome, status(call.state));
    return [call.id, made];
  }

  function add(calls) {
    plots.add(calls);
    [open, openCount] = [new Map(calls.open.map(openRow)), calls.open_count];
    ended = [...calls.ended.map((call) => row(call)).reverse(), ...ended].slice(0, MAX_ENDED);
  }

  function warning(plugin) {
    const trouble = troubleOf(plugin);
    if (!trouble) return null;
    const link = h("a", { href: linkTo("plugin", plugin.id) }, plugin.name);
    return notice(toneOf(trouble.state), [link, ` ${trouble.title}`], h("p.clipped", null, sentence(trouble.cause)));
  }

  function update() {
    const noPlugins =
      state.isLive &&
      !state.plugins.length &&
      h(
        "div.card",
        null,
        empty(
          "No plugins yet",
          "Make one with ",
          code("bx-mcp plugin new NAME"),
          ", or add another MCP server with ",
          code("bx-mcp plugin add"),
          ". It shows here at once. If one is missing, ",
          code("bx-mcp plugin list"),
          " says why.",
        ),
      );
    refresh(attention, noPlugins, state.plugins.map(warning));
    plots.update();
    for (const { time, began } of open.values()) refresh(time, duration(Date.now() - began));
    const hadFocus = table.contains(document.activeElement);
    show(
      rows,
      [...open.values(), ...ended].map((it) => it.node),
    );
    // The row that had the focus may have gone, as when its call was cancelled.
    if (hadFocus && !table.contains(document.activeElement)) table.focus({ preventScroll: true });
    show(list, open.size + ended.length ? table : noCalls);
    refresh(
      summary,
      openCount > 0 &&
        `${count(openCount, "call")} open${openCount > open.size ? `, the oldest ${open.size} shown` : ""}`,
    );
  }

  return { title: "Activity", node, update, add, forgetOpenCalls: () => ([open, openCount] = [new Map(), 0]) };
}
