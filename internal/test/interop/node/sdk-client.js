// Calls tools with the TypeScript SDK's client, and prints what came of each as a JSON list.
//
// Usage: TOKEN=... node sdk-client.js URL '[{"name": TOOL, "arguments": {...}}, ...]'
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, calls] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
const client = new Client({ name: "interop", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

// The client checks a result only against an output schema that it has seen listed.
await client.listTools();

const outcomes = [];
for (const call of JSON.parse(calls)) {
  try {
    const { content, isError } = await client.callTool(call);
    outcomes.push({ ok: !isError, text: content.map((block) => block.text).join("") });
  } catch (error) {
    outcomes.push({ ok: false, thrown: error.message });
  }
}
await client.close();
console.log(JSON.stringify(outcomes));
