import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

/** A bitmap of one colour, in a format that is simple to write. */
function bitmap(width: number, height: number): string {
  const head = Buffer.alloc(54);
  head.write("BM");
  const fields = {
    2: 54 + width * height * 4,
    10: 54,
    14: 40,
    18: width,
    22: height,
    26: 0x20_0001,
  };
  for (const [at, value] of Object.entries(fields)) head.writeUInt32LE(value, Number(at));
  return Buffer.concat([head, Buffer.alloc(width * height * 4, "e5464fff", "hex")]).toString(
    "base64",
  );
}

/** Silence, with 8,000 samples of one byte a second. */
function wave(seconds: number): string {
  const [head, size] = [
    Buffer.from("RIFF....WAVEfmt ....................data...."),
    8000 * seconds,
  ];
  const fields = { 4: 36 + size, 16: 16, 20: 0x1_0001, 24: 8000, 28: 8000, 32: 0x8_0001, 40: size };
  for (const [at, value] of Object.entries(fields)) head.writeUInt32LE(value, Number(at));
  return Buffer.concat([head, Buffer.alloc(size, 128)]).toString("base64");
}

/** A result with each kind of content. The call log keeps it whole if its audio is short. */
export const richResult = (seconds: number): CallToolResult => ({
  content: [
    { type: "text", text: "Two pages mention holidays." },
    { type: "image", mimeType: "image/bmp", data: bitmap(60, 20) },
    { type: "audio", mimeType: "audio/wav", data: wave(seconds) },
    { type: "resource", resource: { uri: "wiki://leave", text: "Ask a week ahead." } },
    {
      type: "resource",
      resource: { uri: "wiki://days.csv", mimeType: "text/csv", blob: btoa("a,b") },
    },
    { type: "resource_link", name: "Handbook", uri: "https://wiki.example/leave" },
  ],
  structuredContent: { pages: { found: 2 } },
});
