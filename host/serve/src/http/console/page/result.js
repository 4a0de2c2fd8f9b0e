// Shows a tool's result. Nothing in it becomes markup, a link or a request.

import { button, h, show } from "./dom.js";
import { parse } from "./server.js";

/** A browser takes seconds to lay out a few megabytes, so more than this is shown only on request. */
const MAX_SHOWN = 100_000;
/** SVG is a document that can hold scripts and links, so it is shown as its source. */
const MEDIA = /^(image\/(png|jpeg|gif|webp|avif|bmp)|audio\/[\w.+-]+)$/i;
const TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/;

function plain(text) {
  const node = h("pre", { tabindex: 0 }, text.slice(0, MAX_SHOWN));
  const more = button(
    `Show all ${text.length.toLocaleString("en")} characters`,
    () => (show(node, text), more.remove(), node.focus()),
    { class: "small" },
  );
  return [node, text.length > MAX_SHOWN && more];
}

export function json(value) {
  const text = JSON.stringify(value, null, 2);
  if (text.length > MAX_SHOWN) return plain(text);
  const tone = (token) => (token.endsWith(":") ? "key" : token.startsWith('"') ? "string" : "literal");
  return h(
    "pre.json",
    { tabindex: 0 },
    text.split(TOKEN).map((piece, at) => (at % 2 ? h(`span.${tone(piece)}`, null, piece) : piece)),
  );
}

/** The object or array that a text spells, if it does. */
function structureIn(text) {
  try {
    return /^\s*[[{]/.test(text) ? parse(text) : undefined;
  } catch {
    return undefined;
  }
}

const part = (label, ...body) => h("div.part", null, label && h("div.label", null, label), body);

function binary(label, mimeType, base64) {
  const caption = `${label} · ${mimeType ?? "unknown type"} · ${Math.floor((base64.replace(/=+$/, "").length * 3) / 4).toLocaleString("en")} bytes`;
  if (MEDIA.test(mimeType)) {
    const src = `data:${mimeType};base64,${base64}`;
    return part(
      caption,
      /^audio/i.test(mimeType)
        ? h("audio", { src, controls: true })
        : h("img", { src, alt: "The image in the result" }),
    );
  }
  if (!/^text\/|[/+](xml|json)/i.test(mimeType)) return part(caption);
  const bytes = Uint8Array.from(atob(base64), (it) => it.charCodeAt(0));
  return part(`${caption} · shown as text`, plain(new TextDecoder().decode(bytes)));
}

function text(label, content) {
  const structure = structureIn(content);
  return part(label, structure ? json(structure) : plain(content));
}

const blocks = new Map(
  Object.entries({
    text: (block) => text(null, block.text),
    image: (block) => binary("Image", block.mimeType, block.data),
    audio: (block) => binary("Audio", block.mimeType, block.data),
    resource_link: (block) => part(`Link to ${block.name ?? "a resource"}`, plain(block.uri)),
    resource: ({ resource: it }) =>
      it.blob === undefined ? text(`${it.uri}`, it.text) : binary(it.uri, it.mimeType, it.blob),
  }),
);

/** Another server's result is passed on unchecked, so a block can have any shape. */
function block(value) {
  try {
    return blocks.get(value.type)(value);
  } catch {
    return part("A block that cannot be shown otherwise", json(value));
  }
}

export function resultOf({ result, error }) {
  if (error) return [part(`Error ${error.code}`, plain(`${error.message}`))];
  const { content, structuredContent: structure } = result;
  const isCopy = (it) => it?.type === "text" && JSON.stringify(structureIn(it.text)) === JSON.stringify(structure);
  const parts = [content ?? []]
    .flat()
    .filter((it) => structure === undefined || !isCopy(it))
    .map(block);
  if (structure !== undefined) parts.push(part("Structured content", json(structure)));
  return parts.length ? parts : [part("The result is empty")];
}
