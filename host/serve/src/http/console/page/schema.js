// Reads a JSON Schema far enough to choose a control. The server does the validating.

const MAX_HOPS = 16;

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

function target(root, reference) {
  if (!reference.startsWith("#")) return {};
  const steps = reference
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return steps.reduce((schema, step) => schema?.[step], root);
}

/** Follows references, and drops the choice of `null`, which is how optional values are often written. */
export function simplify(schema, root) {
  for (let hops = 0; isObject(schema) && hops < MAX_HOPS; hops++) {
    const { $ref, allOf, anyOf, oneOf, ...rest } = schema;
    const choices = [anyOf ?? oneOf ?? allOf ?? []].flat().filter((it) => it?.type !== "null" && it?.const !== null);
    const values = choices.map((it) => it?.enum ?? (it?.const === undefined ? null : [it.const]));
    if (typeof $ref === "string") schema = { ...target(root, $ref), ...rest };
    else if (choices.length === 1) schema = { ...choices[0], ...rest };
    else if (choices.length && values.every(Array.isArray)) return { ...rest, enum: values.flat() };
    else return rest;
  }
  return {};
}

/** `choice`, `string`, `number`, `integer`, `array` or `object`, or else `json` for what no control fits. */
export function kindOf(schema) {
  const types = [schema.type ?? (schema.properties ? "object" : [])].flat().filter((type) => type !== "null");
  if (choicesOf(schema)) return "choice";
  if (types.length !== 1) return "json";
  if (types[0] === "object")
    return isObject(schema.properties) && Object.keys(schema.properties).length ? "object" : "json";
  if (types[0] === "array") return isObject(schema.items) && !schema.prefixItems ? "array" : "json";
  return ["string", "number", "integer"].includes(types[0]) ? types[0] : "json";
}

export function choicesOf(schema) {
  if (Array.isArray(schema.enum)) return schema.enum.filter((it) => it !== null);
  if (schema.const !== undefined) return [schema.const];
  return [schema.type]
    .flat()
    .filter((type) => type !== "null")
    .join() === "boolean"
    ? [true, false]
    : null;
}

/** Its type and bounds, as in "integer, 1 to 100". */
export function summary(schema) {
  const type = [schema.type ?? []]
    .flat()
    .filter((it) => typeof it === "string" && it !== "null")
    .join(" or ");
  const [low, high] = [schema.minimum, schema.maximum].map((it) => (typeof it === "number" ? `${it}` : ""));
  const bounds = low && high ? `${low} to ${high}` : low ? `from ${low}` : high && `up to ${high}`;
  return [type, bounds, kindOf(schema) === "json" && "as JSON"].filter(Boolean).join(", ");
}
