// Fields for a tool's arguments. They take and give JSON text, so that a long number is sent as typed.

import { indented, isJson, members } from "../json.js";
import { sentence } from "../text.js";
import { h, newId, setText } from "../ui/dom.js";
import { FieldError, field, textArea, textInput } from "../ui/form.js";
import { asObject, limits, mayBeText, resolve } from "./schema.js";

/** @import { Schema } from "./schema.js" */

/**
 * @typedef {object} Field
 * @property {HTMLElement} element
 * @property {() => string} read Empty if nothing is entered.
 * @property {(json: string) => void} write
 * @property {(isRequired: boolean) => void} check Throws a `FieldError`.
 */

/** @typedef {{root: unknown, left: number}} Budget How many more fields nested objects may have. */

const MAX_NESTED_FIELDS = 200;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const INTEGER = /^-?(0|[1-9]\d*)$/;

/**
 * One field for each argument that the schema names.
 * @param {unknown} root
 */
export function schemaFields(root) {
  const { schema } = resolve(root, root);
  return objectField("", schema, { root, left: MAX_NESTED_FIELDS }, ["#"]);
}

/**
 * @param {string} label Empty for the arguments as a whole.
 * @param {Schema} schema
 * @param {Budget} budget
 * @param {string[]} ancestors The references that led here. A schema that holds itself is entered as JSON.
 * @returns {Field}
 */
function objectField(label, { properties, required, description }, budget, ancestors) {
  const fields = Object.entries(asObject(properties)).map(([name, property]) => {
    const { schema, references } = resolve(property, budget.root);
    const isRequired = Array.isArray(required) && required.includes(name);
    const title = isRequired ? name : `${name} (optional)`;
    const size = Object.keys(asObject(schema.properties)).length;
    const nests =
      size > 0 && size <= budget.left && !references.some((it) => ancestors.includes(it));
    if (!nests) return { name, isRequired, ...valueField(title, schema) };
    budget.left -= size;
    return {
      name,
      isRequired,
      ...objectField(title, schema, budget, [...ancestors, ...references]),
    };
  });
  // What was entered as JSON, and has no field here, is still sent.
  let [others, whenEmpty] = [members(""), ""];
  const note = h("p", { class: "hint" }, !fields.length && "This tool names no arguments.");
  const lead = label && typeof description === "string" && h("p", { class: "hint" }, description);
  const parts = [lead, ...fields.map(({ element }) => element), note];
  const read = () => {
    const given = [...fields.map(({ name, read }) => [name, read()]), ...others];
    const pairs = given.flatMap(([name, json]) =>
      json ? [`${JSON.stringify(name)}:${json}`] : [],
    );
    return pairs.length ? `{${pairs.join(",")}}` : whenEmpty;
  };
  return {
    element: label
      ? h("fieldset", { class: "stack" }, h("legend", {}, label), ...parts)
      : h("div", { class: "stack" }, ...parts),
    read,
    write(json) {
      others = members(json);
      whenEmpty = others.size ? "" : json;
      for (const { name, write } of fields) {
        write(others.get(name) ?? "");
        others.delete(name);
      }
      setText(
        note,
        others.size ? `Also sent, as in the JSON: ${[...others.keys()].join(", ")}` : "",
      );
    },
    check(isRequired) {
      if (!isRequired && !read()) return;
      for (const { check, isRequired } of fields) check(isRequired);
      if (isRequired) whenEmpty ||= "{}";
    },
  };
}

/**
 * @param {string} label
 * @param {Schema} schema
 * @returns {Field}
 */
function valueField(label, schema) {
  // A server's own name for the control could shadow a form's methods.
  const key = newId();
  const { type } = schema;
  const choices = type === "boolean" ? [true, false] : schema.enum;
  const isText = type === "string" && !Array.isArray(choices);
  const isNumber = type === "number" || type === "integer";
  const control = Array.isArray(choices)
    ? h("select", { name: key }, h("option"), ...choices.map((it) => option(JSON.stringify(it))))
    : isNumber
      ? textInput(key)
      : textArea(key, isText ? { rows: 1 } : { rows: 2, placeholder: "JSON" });
  // A control cannot hold every value, such as "" or null for a text. Until it is edited, this counts.
  let written = { shown: "", json: "" };
  const read = () => {
    if (control.value === written.shown) return written.json;
    const text = isText ? control.value : control.value.trim();
    return text && (isText || !isJson(text)) ? JSON.stringify(text) : text;
  };
  return {
    element: field(label, control, describe(schema)),
    read,
    write(json) {
      if (
        control instanceof HTMLSelectElement &&
        ![...control.options].some((it) => it.value === json)
      ) {
        control.append(option(json));
      }
      const isPlain = control instanceof HTMLSelectElement || isNumber;
      control.value =
        isText && json.startsWith('"') ? JSON.parse(json) : isPlain ? json : indented(json);
      written = { shown: control.value, json };
    },
    check(isRequired) {
      const text = control.value.trim();
      const fault = read()
        ? !isText && !mayBeText(schema) && faultIn(text, schema, isNumber)
        : isRequired && "The tool needs this.";
      if (fault) throw new FieldError(key, fault);
    },
  };
}

/**
 * @param {string} text
 * @param {Schema} schema
 * @param {boolean} isNumber
 */
function faultIn(text, schema, isNumber) {
  if (!isNumber || text === "null") return !isJson(text) && "Enter JSON. Text needs double quotes.";
  if (schema.type === "integer" && !INTEGER.test(text)) return "Enter a whole number.";
  if (!NUMBER.test(text)) return "Enter a number.";
  const broken = limits(schema).find(({ allows }) => !allows(Number(text)));
  return broken && `Enter a number that is ${broken.words}.`;
}

/** @param {Schema} schema */
function describe(schema) {
  const range = limits(schema).map(({ words }) => words);
  const sentences = [
    typeof schema.description === "string" && schema.description,
    range.length > 0 && sentence(range.join(" and ")),
    schema.default !== undefined && `Default: ${JSON.stringify(schema.default)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {string} json */
function option(json) {
  return h("option", { value: json }, json.startsWith('"') ? JSON.parse(json) : json);
}
