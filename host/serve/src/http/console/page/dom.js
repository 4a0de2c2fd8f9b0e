// Builds elements and formats values. A string that is passed as a child always becomes a text node.

const SVG = "http://www.w3.org/2000/svg";

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** `h("p.note", {title, click}, "text")`. An attribute whose value is a function is a listener. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return fill(element, attributes, children);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

/** Replaces the children. Those that stay are not moved, so they keep the focus and any selection. */
export function show(parent, ...children) {
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Like `show`, for children that are built anew each time. A focused link hands the focus to its successor. */
export function refresh(parent, ...children) {
  const fresh = h("div", null, children);
  const old = parent.childNodes;
  if (old.length === fresh.childNodes.length && [...old].every((it, at) => it.isEqualNode(fresh.childNodes[at])))
    return;
  const focused = parent.contains(document.activeElement) && document.activeElement.getAttribute("href");
  parent.replaceChildren(...fresh.childNodes);
  if (focused) [...parent.querySelectorAll("a")].find((it) => it.getAttribute("href") === focused)?.focus();
}

export const button = (label, click, attributes) => h("button", { type: "button", click, ...attributes }, label);
export const linkTo = (kind, name) => `#/${kind}/${encodeURIComponent(name.toWellFormed())}`;
export const notice = (tone, title, ...body) => h(`div.notice.${tone}`, null, h("strong", null, title), body);
export const empty = (title, ...advice) => h("div.empty", null, h("strong", null, title), h("p", null, advice));
export const code = (text) => h("code", null, text);
/** Descriptions are often Markdown. Only its spans of code are set apart; the rest stays as it was written. */
export const prose = (text) =>
  typeof text === "string" && text.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? code(piece) : piece));
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const TONES = {
  good: ["running", "ok"],
  busy: ["starting", "waiting", "input_required", "outdated"],
  quiet: ["idle", "disabled", "cancelled"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "bad";
export const status = (state) => h(`span.status.${toneOf(state)}`, null, state.replace("_", " "));

export function duration(ms) {
  if (ms >= 60_000) return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
  if (ms >= 1000) return `${Number((ms / 1000).toFixed(1))} s`;
  return `${Number(ms.toFixed(ms < 1 ? 2 : ms < 10 ? 1 : 0))} ms`;
}
