// The list of plugins and their tools, with a filter.

import { count, h, linkTo, refresh, status } from "./dom.js";
import { shownState } from "./plugin.js";

/** With more tools than this, only the chosen plugin lists its own, so that each plugin's state stays in sight. */
const MAX_UNFOLDED_TOOLS = 20;

export function sidebar(state, onSameLink) {
  const filter = h("input", {
    type: "search",
    placeholder: "Find a tool",
    "aria-label": "Find a tool or plugin",
    "aria-keyshortcuts": "/",
    input: update,
  });
  const list = h("div.links");
  const about = h("footer");
  const node = h(
    "nav",
    { "aria-label": "Plugins and tools", keydown, click },
    h("div.filter", null, filter, h("kbd", { "aria-hidden": "true" }, "/")),
    list,
    about,
  );

  const link = (kind, href, ...children) =>
    h(`a.${kind}`, { href, "aria-current": href === (location.hash || "#/") && "page" }, children);
  const matches = (name) => name.toLowerCase().includes(filter.value.trim().toLowerCase());
  const toolLink = (name) => link("tool", linkTo("tool", name), name);

  function group(plugin) {
    const tools = plugin.tools.filter((name) => matches(name) || matches(plugin.name));
    if (!tools.length && !matches(plugin.name)) return null;
    const heading = [h("b", null, plugin.name), h("small", null, plugin.version), status(shownState(plugin))];
    const links = [link("plugin", linkTo("plugin", plugin.id), heading), ...tools.map(toolLink)];
    const folded = h("a.tool.folded", { href: linkTo("plugin", plugin.id) }, count(tools.length, "tool"));
    const isUnfolded = filter.value || state.tools.size <= MAX_UNFOLDED_TOOLS || links.some((it) => it.ariaCurrent);
    return h("section", null, isUnfolded || !tools.length ? links : [links[0], folded]);
  }

  function update() {
    const owned = new Set(state.plugins.flatMap((plugin) => plugin.tools));
    const ownTools = [...state.tools.keys()].filter((name) => !owned.has(name) && matches(name));
    const groups = state.plugins.map(group).filter(Boolean);
    if (ownTools.length)
      groups.push(h("section", null, h("p.plugin", null, h("b", null, "Built in")), ownTools.map(toolLink)));
    const nothing = h("p.none", null, filter.value ? "No tool or plugin has such a name." : "No plugins yet.");
    refresh(list, !filter.value && link("plugin", "#/", h("b", null, "Activity")), groups.length ? groups : nothing);
    refresh(about, state.server && `bx-mcp ${state.server.version} · type ${state.server.type}`);
  }

  function keydown(event) {
    const links = [...list.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const stops = [filter, ...links];
      stops[stops.indexOf(event.target) + step]?.focus();
    } else if (event.key === "Enter" && event.target === filter) {
      const found = links.filter((it) => matches(it.firstChild.textContent));
      (found.find((it) => it.firstChild.textContent === filter.value.trim()) ?? found[0])?.click();
    } else return;
    event.preventDefault();
  }

  /** A link to the view that is shown changes no address, but should lead there too. */
  function click(event) {
    if (event.target.closest("a[aria-current]")) onSameLink();
  }

  return { node, update, focus: () => (filter.focus(), filter.select()) };
}
