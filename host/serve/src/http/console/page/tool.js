// One tool: its description, a form that runs it, and the result.

import { button, duration, empty, h, linkTo, notice, prose, refresh, show, status } from "./dom.js";
import { argumentFields, argumentJson } from "./form.js";
import { json, resultOf } from "./result.js";
import { callTool } from "./server.js";

const MAX_MESSAGES = 200;

/** What is in `details` is built when it is first opened. */
function disclosure(label, build) {
  const node = h("details.part", null, h("summary", null, label));
  node.addEventListener("toggle", () => node.append(h("div", null, build())), { once: true });
  return node;
}

function header(name, tool, plugin) {
  const hints = tool.annotations ?? {};
  const tags = [
    hints.readOnlyHint === true && "read-only",
    !hints.readOnlyHint && hints.destructiveHint === true && "destructive",
  ];
  return [
    h(
      "h1",
      null,
      plugin && [h("a", { href: linkTo("plugin", plugin.id) }, plugin.name), h("span.slash", null, " / ")],
      name,
      tags.map((tag) => tag && h("span.tag", null, tag)),
    ),
    tool.description && h("p.description", null, prose(tool.description)),
  ];
}

export function toolView(state, name) {
  const [top, fields, remark, definition] = [h("div"), h("div.arguments"), h("p.remark", { role: "alert" }), h("div")];
  const [outcome, progress, messages, body] = [h("span.aside", { role: "status" }), h("div"), h("div.log"), h("div")];
  const modes = [button("Form", () => setMode(false)), button("JSON", () => setMode(true))];
  const start = h("button.primary", null, "Run");
  const cancel = button("Cancel", () => (running.abort(), start.focus()), { hidden: true });
  const keydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.defaultPrevented) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const form = h(
    "form",
    { novalidate: true, submit: run, keydown },
    h(
      "div.heading",
      null,
      h("h2", null, "Arguments"),
      h("div.modes", { role: "group", "aria-label": "Edit the arguments as" }, modes),
    ),
    h(
      "div.card.flush",
      null,
      fields,
      remark,
      h(
        "div.actions",
        null,
        start,
        cancel,
        h("span.aside", null, h("kbd", null, "Ctrl"), " ", h("kbd", null, "Enter")),
      ),
      definition,
    ),
  );
  const result = h(
    "section.result",
    { "aria-label": "Result" },
    h("div.heading", null, h("h2", null, "Result"), outcome),
    h("div.card.flush", null, progress, messages, body),
  );
  const bench = h("div.bench", null, form, result);
  const node = h("div");
  let [tool, editor, running] = [null, null, null];
  show(body, empty("Not run yet", "Fill in the arguments and press Run. The call is real, as it is from any client."));

  /** `null` if a field has bad input, which the browser then points at. */
  function read() {
    try {
      return editor.read();
    } catch {
      return null;
    }
  }

  function edit(next) {
    editor = next;
    show(fields, next.isEmpty ? h("p.aside", null, "It declares no arguments.") : next.node);
    modes.forEach((mode, at) => mode.setAttribute("aria-pressed", (at === 1) === Boolean(next.isJson)));
  }

  function setMode(isJson) {
    const values = read();
    const next = values && (isJson ? argumentJson(values) : argumentFields(tool.inputSchema, values));
    show(remark, values && !next && "The form cannot hold these arguments, so they stay as JSON.");
    if (next) edit(next);
  }

  function onNotification({ method, params }) {
    if (method === "notifications/progress") {
      const { progress: value, total, message } = params;
      show(
        progress,
        h(
          "div.part",
          null,
          h("progress", total ? { value, max: total } : null),
          h("div.label", null, `${message ?? value}`),
        ),
      );
    } else if (method === "notifications/message") {
      const text = typeof params.data === "string" ? params.data : JSON.stringify(params.data);
      messages.append(
        h("div", { "data-level": params.level }, h("span", null, h("b", null, `${params.level} `), text)),
      );
      if (messages.childElementCount > MAX_MESSAGES) messages.firstChild.remove();
    }
  }

  async function run(event) {
    event.preventDefault();
    const values = !running && read();
    if (!values) return;
    const began = performance.now();
    const finish = (state, ...parts) => {
      show(outcome, status(state), ` ${duration(performance.now() - began)}`);
      show(body, parts);
    };
    running = new AbortController();
    [start.ariaDisabled, cancel.hidden] = ["true", false];
    [messages, body, remark].forEach((it) => show(it));
    show(outcome, status("running"));
    show(progress, h("div.part", null, h("progress")));
    try {
      const reply = await callTool(name, values, running.signal, onNotification);
      finish(
        reply.error || reply.result.isError ? "error" : "ok",
        resultOf(reply),
        disclosure("The reply as JSON", () => json(reply)),
      );
    } catch (error) {
      const advice = error.status
        ? error.message
        : "The connection to the server broke, so the tool may or may not have run.";
      if (running.signal.aborted)
        finish("cancelled", empty("Cancelled", "The plugin was told to stop. What it had done by then stays done."));
      else finish("failed", empty("No result", advice));
    }
    show(progress);
    if (document.activeElement === cancel) start.focus();
    [running, start.ariaDisabled, cancel.hidden] = [null, "false", true];
    outcome.scrollIntoView({ block: "nearest" });
  }

  function update() {
    const latest = state.tools.get(name);
    if (latest && JSON.stringify(latest) !== JSON.stringify(tool)) {
      // A reload keeps what has been typed.
      const values = editor ? read() : {};
      tool = latest;
      if (values && !editor?.isJson) edit(argumentFields(tool.inputSchema, values) ?? argumentJson(values));
      show(
        definition,
        disclosure("The definition as JSON", () => json(latest)),
      );
    }
    const plugin = state.plugins.find((it) => it.tools.includes(name));
    const isMissing = !latest && state.isLive;
    const missing =
      isMissing &&
      notice(
        "busy",
        "This tool is not served",
        h("p", null, "Its plugin has gone, or the tool is not for you. If it comes back, it shows here."),
      );
    refresh(top, header(name, tool ?? {}, plugin), missing);
    show(node, top, tool && bench);
  }

  return { title: name, node, update };
}
