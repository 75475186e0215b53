// Fields for a tool's arguments. They give JSON text, so that a long number is sent as typed.

import { h } from "../ui/dom.js";
import { FieldError, field, textArea, textInput } from "../ui/form.js";

/** @import { Definition } from "../service/types.js" */
/** @typedef {{type?: unknown, enum?: unknown, anyOf?: unknown, description?: unknown}} Property */
/** @typedef {{elements: Node[], read: () => string}} Fields */

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

/**
 * One field for each argument that the schema names.
 * @param {Definition} definition
 * @returns {Fields}
 */
export function schemaFields({ inputSchema }) {
  const required = Array.isArray(inputSchema?.required) ? inputSchema.required : [];
  const fields = Object.entries(inputSchema?.properties ?? {}).map(([name, property], index) =>
    argument(name, `argument-${index}`, withoutNull(property ?? {}), required.includes(name)),
  );
  const none = h("p", { class: "muted" }, "This tool names no arguments.");
  return {
    elements: fields.length ? fields.map(({ element }) => element) : [none],
    read: () => `{${fields.flatMap(({ members }) => members()).join(",")}}`,
  };
}

/**
 * One field for all of them, for schemas that fields cannot express.
 * @returns {Fields}
 */
export function jsonField() {
  const control = textArea("json", { rows: 6 });
  control.value = "{}";
  const read = () => {
    const text = control.value.trim();
    if (text.startsWith("{") && isJson(text)) return text;
    throw new FieldError("json", "Enter a JSON object.");
  };
  return { elements: [field("Arguments", control)], read };
}

/**
 * Schemas made from types write an optional string as "a string or null". An empty field says that.
 * @param {Property} property
 * @returns {Property}
 */
function withoutNull(property) {
  const { type, anyOf } = property;
  const kinds = Array.isArray(type) ? type.map((one) => ({ type: one })) : anyOf;
  const others = Array.isArray(kinds) ? kinds.filter((kind) => kind?.type !== "null") : [];
  return others.length === 1 ? { ...property, ...others[0] } : property;
}

/**
 * @param {string} name
 * @param {string} key Names the control. A server's own name for it could shadow a form's methods.
 * @param {Property} property
 * @param {boolean} isRequired
 */
function argument(name, key, property, isRequired) {
  const { type, description } = property;
  const choices = type === "boolean" ? [true, false] : property.enum;
  const isNumber = type === "number" || type === "integer";
  const control = Array.isArray(choices)
    ? h("select", { name: key }, h("option"), ...choices.map(option))
    : isNumber
      ? textInput(key)
      : textArea(key, type === "string" ? { rows: 1 } : { rows: 2, placeholder: "JSON" });

  const json = () => {
    if (type === "string" && !Array.isArray(choices)) return JSON.stringify(control.value);
    const text = control.value.trim();
    if (isNumber && !NUMBER.test(text)) throw new FieldError(key, "Enter a number.");
    if (!isJson(text)) throw new FieldError(key, "Enter JSON. Text needs double quotes.");
    return text;
  };
  const hint = typeof description === "string" ? description : "";
  return {
    element: field(isRequired ? name : `${name} (optional)`, control, hint),
    members() {
      if (control.value) return [`${JSON.stringify(name)}:${json()}`];
      if (isRequired) throw new FieldError(key, "The tool needs this.");
      return [];
    },
  };
}

/** @param {unknown} choice */
function option(choice) {
  const value = JSON.stringify(choice);
  return h("option", { value }, typeof choice === "string" ? choice : value);
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
