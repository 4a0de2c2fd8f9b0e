// One plugin: its state, version, limits, last error and log.

import { clock, code, count, empty, h, linkTo, notice, refresh, sentence, show, status, toneOf } from "./dom.js";

const WITHHELD = "Not shown, since it may hold another caller's data. The server's own log has it.";
const MEANINGS = {
  starting: "Its first version is loading.",
  running: "It is ready for calls.",
  idle: "It starts at its next call.",
  crashed: "It starts again at its next call.",
  failed: "It is not served.",
  disabled: "It is turned off in its file.",
};

/** What is wrong with it now, if anything, and what to do about that. */
export function troubleOf({ state, refusal, problem, last_error }) {
  const retry = "Mend its file and save it, and it loads at once.";
  if (state === "failed") return { state, title: "did not load", cause: refusal, advice: retry };
  if (state === "disabled") return null;
  if (state === "crashed") return { state, title: "is down", cause: last_error.text ?? WITHHELD };
  if (refusal) return { state: "outdated", title: "is served in its last good version", cause: refusal, advice: retry };
  return problem && { state: "sick", title: "has a problem", cause: problem };
}

export const shownState = (plugin) => troubleOf(plugin)?.state ?? plugin.state;

function facts(plugin) {
  const { last_error: error } = plugin;
  const rows = [
    [
      "State",
      [
        status(plugin.state),
        " ",
        h(
          "span.aside",
          null,
          MEANINGS[plugin.state],
          plugin.crashes > 0 && ` ${count(plugin.crashes, "crash", "crashes")} so far.`,
        ),
      ],
    ],
    ["Version", plugin.version ?? h("span.aside", null, plugin.limits ? "None declared" : "Unknown")],
    ["Source", h("span.mono", null, plugin.origin)],
    ["Set", plugin.set ?? "Every set"],
    [
      "Limits",
      plugin.limits &&
        h(
          "ul",
          null,
          plugin.limits.split("; ").map((it) => h("li", null, sentence(it))),
        ),
    ],
    [
      "Last error",
      error
        ? [
            h(
              "span.aside",
              null,
              new Date(error.time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }),
            ),
            h("pre", null, error.text ?? WITHHELD),
          ]
        : h("span.aside", null, "None"),
    ],
    [
      "Tools",
      plugin.tools.length > 0 &&
        h(
          "div.chips",
          null,
          plugin.tools.map((name) => h("a", { href: linkTo("tool", name) }, name)),
        ),
    ],
  ];
  return h(
    "dl.card.flush",
    null,
    rows.map(([name, value]) => value && h("div", null, h("dt", null, name), h("dd", null, value))),
  );
}

export function pluginView(state, id) {
  const [top, log, logCard] = [
    h("div"),
    h("div.log", { role: "log", tabindex: 0, "aria-label": "Log" }),
    h("div.card.flush"),
  ];
  const silent = empty("Nothing logged yet", "What the plugin prints or logs shows here as it happens.");
  const logSection = h("section", null, h("div.heading", null, h("h2", null, "Log")), logCard);
  const node = h("div");
  const nodes = new WeakMap();
  let isAtEnd = true;
  log.addEventListener("scroll", () => (isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8));

  function lineNode(line) {
    const level = !["host", "output"].includes(line.level) && h("b", null, `${line.level} `);
    const build = () =>
      h(
        "div",
        { "data-level": line.text === null ? "host" : line.level },
        h("time", null, clock(line.time)),
        h("span", null, level, line.text ?? WITHHELD),
      );
    if (!nodes.has(line)) nodes.set(line, build());
    return nodes.get(line);
  }

  function update() {
    const plugin = state.plugins.find((it) => it.id === id);
    show(node, top, plugin && logSection);
    if (!plugin) {
      const advice = [
        "It has been removed, or it is not for you. ",
        code("bx-mcp plugin list"),
        " shows what the server finds.",
      ];
      return refresh(
        top,
        h("h1", null, id),
        state.isLive && h("div.card", null, empty("There is no such plugin", advice)),
      );
    }
    const trouble = troubleOf(plugin);
    refresh(
      top,
      h("h1", null, plugin.name, " ", h("small", null, plugin.version)),
      // The facts tell of a crash themselves.
      trouble &&
        trouble.state !== "crashed" &&
        notice(
          toneOf(trouble.state),
          `It ${trouble.title}`,
          h("pre", null, sentence(trouble.cause)),
          h("p", null, trouble.advice),
        ),
      plugin.warnings.map((warning) => notice("busy", "Warning", h("p", null, sentence(warning)))),
      facts(plugin),
    );
    const lines = (state.logs.get(id) ?? []).filter(
      (line, at, all) => line.text !== null || all[at - 1]?.text !== null,
    );
    show(log, lines.map(lineNode));
    show(logCard, lines.length ? log : silent);
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  return { title: id, node, update };
}
