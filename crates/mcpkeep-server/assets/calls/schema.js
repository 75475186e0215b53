// Reads a tool's JSON Schema. A server wrote it, so no member is sure to have its proper type.

/** @typedef {Record<string, unknown>} Schema */

/** References may form a loop. */
const MAX_STEPS = 8;

/**
 * @param {unknown} value
 * @returns {Schema}
 */
export function asObject(value) {
  return typeof value === "object" && !Array.isArray(value) ? { ...value } : {};
}

/**
 * Follows local references, and unwraps a lone `allOf` and "this or null", which schemas made from
 * types write for an optional value. An empty field says the same.
 * @param {unknown} given
 * @param {unknown} root
 * @returns {{schema: Schema, references: string[]}}
 */
export function resolve(given, root) {
  let schema = asObject(given);
  const references = [];
  for (let step = 0; step < MAX_STEPS; step += 1) {
    const { $ref, allOf, anyOf, oneOf, ...own } = schema;
    const choices = withoutNull(allOf ?? anyOf ?? oneOf);
    if (typeof $ref === "string") references.push($ref);
    else if (choices.length !== 1) break;
    schema = { ...asObject(typeof $ref === "string" ? lookUp($ref, root) : choices[0]), ...own };
  }
  const types = withoutNull(schema.type);
  return { schema: types.length === 1 ? { ...schema, type: types[0] } : schema, references };
}

/**
 * Whether a string is one of several types that it allows.
 * @param {Schema} schema
 */
export function mayBeText({ type, anyOf, oneOf }) {
  return withoutNull(type ?? anyOf ?? oneOf).some((it) => (it?.type ?? it) === "string");
}

/** @param {unknown} list Of types or schemas. */
function withoutNull(list) {
  return Array.isArray(list) ? list.filter((it) => it !== "null" && it?.type !== "null") : [];
}

/**
 * @param {string} reference
 * @param {unknown} root
 */
function lookUp(reference, root) {
  const [document, ...path] = reference.split("/");
  const names = path.map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  return document === "#" && names.reduce((inside, name) => asObject(inside)[name], root);
}

/**
 * Each limit on a number, in words, with its check.
 * @param {Schema} schema
 */
export function limits({ minimum, exclusiveMinimum, maximum, exclusiveMaximum }) {
  /** @type {[string, unknown, (value: number, limit: number) => boolean][]} */
  const all = [
    ["at least", minimum, (value, limit) => value >= limit],
    ["above", exclusiveMinimum, (value, limit) => value > limit],
    ["at most", maximum, (value, limit) => value <= limit],
    ["below", exclusiveMaximum, (value, limit) => value < limit],
  ];
  return all.flatMap(([words, limit, holds]) =>
    // Some libraries give every integer these limits.
    typeof limit === "number" && Math.abs(limit) !== Number.MAX_SAFE_INTEGER
      ? [
          {
            words: `${words} ${limit}`,
            allows: (/** @type {number} */ value) => holds(value, limit),
          },
        ]
      : [],
  );
}
