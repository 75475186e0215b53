// Images, sound and files from a server. The content security policy lets no element load them, so
// the browser only decodes them, to pixels or samples.

import { counted } from "../text.js";
import { button, fill, h, setText } from "../ui/dom.js";

const MAX_SIDE = 2000;
const SAMPLE_RATE = 48_000;

/**
 * @param {string} base64
 * @param {string} type Its media type, as the server gives it.
 * @param {string} [uri]
 */
export function media(base64, type, uri = "") {
  const bytes = decode(base64);
  if (!bytes) return h("p", { class: "hint" }, `Its ${type || "file"} data is not valid base64.`);
  const preview = h("div");
  const draw = type.startsWith("image/") ? image : type.startsWith("audio/") ? sound : undefined;
  draw?.(bytes, type)
    .catch(() => h("p", { class: "hint" }, "This format cannot be shown here."))
    .then((element) => fill(preview, element));
  const name =
    /[\w-]+\.\w+$/.exec(uri.slice(-100))?.[0] ?? `result.${/\/(\w+)/.exec(type)?.[1] ?? "bin"}`;
  const facts = [uri, type, counted(bytes.length, "byte")].filter(Boolean).join(" · ");
  const caption = h(
    "figcaption",
    { class: "hint" },
    `${facts} · `,
    button("Save", () => save(bytes, name), "link"),
  );
  return h("figure", { class: "media" }, preview, caption);
}

/** @param {string} base64 */
function decode(base64) {
  try {
    return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  } catch {
    return undefined;
  }
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string} type
 * @returns {Promise<HTMLElement>}
 */
async function image(bytes, type) {
  const bitmap = await createImageBitmap(new Blob([bytes], { type }));
  const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
  const label = `Image, ${bitmap.width} by ${bitmap.height} pixels`;
  const canvas = h("canvas", { width, height, role: "img", "aria-label": label });
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas;
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @returns {Promise<HTMLElement>}
 */
async function sound(bytes) {
  const buffer = await new OfflineAudioContext(1, 1, SAMPLE_RATE).decodeAudioData(
    bytes.slice().buffer,
  );
  const label = `Play ${buffer.duration.toFixed(1)} s of audio`;
  /** @type {AudioContext | undefined} */
  let playing;
  let watch = 0;
  const stop = () => {
    playing?.close();
    playing = undefined;
    clearInterval(watch);
    setText(control, label);
  };
  const play = () => {
    playing = new AudioContext();
    const source = new AudioBufferSourceNode(playing, { buffer });
    source.addEventListener("ended", stop);
    source.connect(playing.destination);
    source.start();
    watch = setInterval(() => control.checkVisibility() || stop(), 200);
    setText(control, "Stop");
  };
  const control = button(label, () => (playing ? stop() : play()), "small");
  return control;
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {string} name
 */
function save(bytes, name) {
  // With the server's own type, HTML or SVG could be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
