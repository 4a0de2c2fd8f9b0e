// Makes a form from a JSON Schema.
//
// A control has a `node`, and `read()`, which gives `undefined` for a value that is left out. It is
// built with its first value. For bad input, `read()` points the browser at the field, and throws.

import { button, h, prose, show } from "./dom.js";
import { choicesOf, isObject, kindOf, simplify, summary } from "./schema.js";
import { parse } from "./server.js";

/** A schema can refer to itself. Past these limits, a value is typed as JSON. */
const MAX_DEPTH = 8;
const MAX_FIELDS = 500;

let nextId = 0;
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function reject(input, message) {
  input.setCustomValidity(message);
  input.reportValidity();
  input.addEventListener("input", () => input.setCustomValidity(""), { once: true });
  throw new SyntaxError(message);
}

function box(tag, { id, schema, isRequired }, value, attributes) {
  const placeholder = schema.default != null && text(schema.default);
  const node = h(tag, {
    id,
    placeholder,
    spellcheck: "false",
    autocomplete: "off",
    autocapitalize: "off",
    "aria-required": `${isRequired}`,
    "aria-describedby": `${id}-help`,
    ...attributes,
  });
  node.value = value ?? "";
  return node;
}

/** Enter submits, as in a one-line field, until the text has a second line. Shift+Enter makes that. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.value.includes("\n")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

const controls = {
  string(field, value) {
    const node = box("textarea", field, text(value), { rows: 1, keydown: submitOnEnter });
    return { node, read: () => node.value || (field.isRequired ? "" : undefined) };
  },

  number(field, value) {
    const node = box("input", field, text(value), { class: "short" });
    const read = () => {
      const typed = node.value.trim();
      if (!typed) return undefined;
      if (!Number.isFinite(Number(typed))) reject(node, "Type a number.");
      return /^-?[1-9]\d*$/.test(typed) ? parse(typed) : Number(typed);
    };
    return { node, read };
  },

  integer: (field, value) => controls.number(field, value),

  choice({ id, schema, isRequired }, value) {
    const choices = choicesOf(schema);
    const blank = isRequired ? "Choose…" : schema.default == null ? "Not set" : `Default (${text(schema.default)})`;
    const node = h(
      "select.short",
      { id, "aria-required": `${isRequired}`, "aria-describedby": `${id}-help` },
      [blank, ...choices].map((it) => h("option", null, text(it))),
    );
    node.selectedIndex = choices.findIndex((it) => JSON.stringify(it) === JSON.stringify(value)) + 1;
    return { node, read: () => choices[node.selectedIndex - 1] };
  },

  json(field, value) {
    const node = box("textarea", field, JSON.stringify(value, null, 2), { rows: 3, class: "tall" });
    const read = () => {
      try {
        return node.value.trim() ? parse(node.value) : undefined;
      } catch (error) {
        reject(node, error.message);
      }
    };
    return { node, read };
  },

  array(field, value) {
    const items = [];
    const add = button("Add an item", () => focusIn(append(undefined, { left: MAX_FIELDS })), {
      class: "small",
      "aria-label": `Add an item to ${field.name}`,
    });
    const node = h("div.items", null, add);
    function append(value, budget) {
      const name = `${field.name} ${items.length + 1}`;
      const item = control(
        {
          ...field,
          name,
          budget,
          id: `field-${nextId++}`,
          schema: simplify(field.schema.items, field.root),
          isRequired: true,
          depth: field.depth + 1,
        },
        value,
      );
      item.node.setAttribute("aria-label", name);
      const remove = () => (items.splice(items.indexOf(item), 1), row.remove(), add.focus());
      const row = h(
        "div.item",
        null,
        item.node,
        button("Remove", remove, { class: "plain", "aria-label": `Remove ${name}` }),
      );
      items.push(item);
      add.before(row);
      return row;
    }
    if (Array.isArray(value)) value.forEach((item) => append(item, field.budget));
    const values = () => items.map((item) => item.read()).filter((it) => it !== undefined);
    return { node, read: () => (items.length || field.isRequired ? values() : undefined) };
  },

  object(field, value) {
    return field.isRequired ? properties(field, value) : optionalObject(field, value);
  },
};

const focusIn = (node) => node.querySelector("input, textarea, select, button")?.focus();

function optionalObject(field, value) {
  const node = h("div.items");
  let inner = null;
  const set = (made) => {
    inner = made;
    show(node, made ? h("div.item", null, made.node, remove) : add);
  };
  const add = button("Fill in", () => (set(properties({ ...field, budget: { left: MAX_FIELDS } })), focusIn(node)), {
    class: "small",
    "aria-label": `Fill in ${field.name}`,
  });
  const remove = button("Remove", () => (set(null), add.focus()), {
    class: "plain",
    "aria-label": `Remove ${field.name}`,
  });
  set(value === undefined ? null : properties(field, value));
  return { node, read: () => inner?.read() };
}

function properties(parent, values) {
  const required = [parent.schema.required].flat();
  const declared = Object.entries(isObject(parent.schema.properties) ? parent.schema.properties : {});
  const fields = declared.map(([name, schema]) => {
    const field = {
      ...parent,
      name,
      id: `field-${nextId++}`,
      schema: simplify(schema, parent.root),
      isRequired: required.includes(name),
      depth: parent.depth + 1,
    };
    const made = control(field, isObject(values) && Object.hasOwn(values, name) ? values[name] : undefined);
    return { ...field, ...made, node: labelled(field, made.node) };
  });
  fields.sort((one, other) => other.isRequired - one.isRequired);
  const read = () =>
    Object.fromEntries(fields.map((it) => [it.name, it.read()]).filter(([, value]) => value !== undefined));
  return {
    node: h(
      "div.fields",
      { role: "group" },
      fields.map((it) => it.node),
    ),
    read,
    isEmpty: !fields.length,
  };
}

function labelled({ id, name, schema, isRequired }, node) {
  const isGroup = node.matches("div");
  const title = h(isGroup ? "span.name" : "label.name", isGroup ? { id } : { for: id }, name);
  const help = h("p.help", { id: `${id}-help` }, prose(schema.description));
  const caption = h(
    "div.caption",
    null,
    title,
    h("span.aside", null, summary(schema)),
    isRequired && h("span.required", null, "required"),
  );
  return h("div.field", isGroup ? { role: "group", "aria-labelledby": id } : null, caption, help, node);
}

function control(field, value) {
  const kind = kindOf(field.schema);
  const isTooBig = field.budget.left-- <= 0 || field.depth > MAX_DEPTH;
  return controls[isTooBig && ["object", "array"].includes(kind) ? "json" : kind](field, value);
}

const whole = (schema) => ({
  id: `field-${nextId++}`,
  root: schema,
  schema: simplify(schema, schema),
  isRequired: true,
  depth: 0,
  budget: { left: MAX_FIELDS },
});
const canonical = (value) =>
  JSON.stringify(value, (_, it) => (isObject(it) ? Object.entries(it).sort(([a], [b]) => (a < b ? -1 : 1)) : it));

/** A field for each argument. It is `null` if the fields cannot hold all of `values`. */
export function argumentFields(schema, values = {}) {
  const form = properties(whole(schema), values);
  try {
    const held = form.read();
    return Object.entries(values).every(([name, value]) => canonical(held[name]) === canonical(value)) ? form : null;
  } catch {
    return null;
  }
}

/** One box for all arguments. */
export function argumentJson(values) {
  const { node, read } = controls.json(whole({}), values);
  node.setAttribute("aria-label", "Arguments as JSON");
  const readObject = (value = {}) =>
    isObject(value) ? value : reject(node, "The arguments must be an object, in braces.");
  return { node, read: () => readObject(read()), isJson: true };
}
