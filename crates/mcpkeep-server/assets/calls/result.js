// A tool's result. A server wrote it, so no member is sure to have its proper type.

import { indented, items, members } from "../json.js";
import { counted, visible } from "../text.js";
import { code, disclosure, h, webUrl } from "../ui/dom.js";
import { media } from "./media.js";

const MAX_BLOCKS = 50;

/** @param {string} json */
export function resultView(json) {
  const result = members(json);
  const [content, structured] = [result.get("content"), result.get("structuredContent")];
  const blocks = content?.startsWith("[") ? items(content) : [];
  const failed = result.get("isError") === "true";
  const whole = code(indented(json), "whole result");
  const more = blocks.length - MAX_BLOCKS;
  return [
    h("h3", { "data-failed": failed }, failed ? "The tool reported an error" : "Result"),
    ...blocks.slice(0, MAX_BLOCKS).map(block),
    more > 0 && h("p", { class: "hint" }, `The JSON has ${counted(more, "more part")}.`),
    structured && captioned("Structured content", code(indented(structured), "structured content")),
    blocks.length || structured ? disclosure("As JSON", whole) : whole,
  ];
}

/** @param {string} json */
function block(json) {
  const { type, text, data, mimeType, resource, uri, name, description } = JSON.parse(json) ?? {};
  if (type === "text" && typeof text === "string") return code(text, "text");
  if (typeof data === "string") return media(data, words(mimeType));
  if (typeof resource?.text === "string") {
    return captioned(words(resource.uri), code(resource.text, "resource"));
  }
  if (typeof resource?.blob === "string") {
    return media(resource.blob, words(resource.mimeType), words(resource.uri));
  }
  if (type !== "resource_link") return code(indented(json), "content");
  // The link's text is its target, so a server cannot disguise where it leads.
  const href = webUrl(URL.parse(words(uri))?.href);
  const link = href && h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  const caption = [name, description].map(words).filter(Boolean).join(": ");
  return captioned(caption, h("p", {}, link || h("code", {}, words(uri))));
}

/** @param {unknown} value */
function words(value) {
  return typeof value === "string" ? visible(value) : "";
}

/**
 * @param {string} caption
 * @param {Node} content
 */
function captioned(caption, content) {
  return h("figure", {}, h("figcaption", { class: "hint" }, caption), content);
}
