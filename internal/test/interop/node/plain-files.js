#!/usr/bin/env node
// A stdio server that opens whatever path it is given, and so follows links, as
// most servers that read files do. npm's server-filesystem checks them itself.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const tools = {
  read_text_file: ({ path }) => readFileSync(path, "utf8"),
  write_file: ({ path, content }) => writeFileSync(path, content) ?? "written",
};

function answer({ method, params }) {
  if (method === "initialize") {
    const serverInfo = { name: "plain-files", version: "1" };
    return { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
  }
  try {
    return { content: [{ type: "text", text: tools[params.name](params.arguments) }] };
  } catch (error) {
    return { content: [{ type: "text", text: error.message }], isError: true };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  if (request.id !== undefined) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, result: answer(request) }));
  }
}
