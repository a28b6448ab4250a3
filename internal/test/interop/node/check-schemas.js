// Reads one case of the Go package schemagen from each line of stdin, and checks its listed
// schema with Ajv, the validator of the TypeScript SDK. Prints one JSON report.
import { createInterface } from "node:readline";
import Ajv2020 from "ajv/dist/2020.js";

// The SDK also turns strict mode off. Unlike the SDK, this checks each schema against the draft.
const ajv = new Ajv2020({ strict: false, addUsedSchema: false, code: { optimize: false } });
const report = { calls: 0, problems: [] };

// Ajv's generated code throws on some schemas with patternProperties beside oneOf. If it does so
// on the server's own schema, nothing is known about the call.
function surelyFits(validate, value) {
  try {
    return validate(value);
  } catch {
    return false;
  }
}

function check({ server, listed, calls }) {
  let fitsServer;
  try {
    fitsServer = ajv.compile(server);
  } catch {
    return; // The generator sometimes replaces the target of a reference.
  }
  const fitsListed = ajv.compile(listed);
  for (const { sent, forwarded } of calls ?? []) {
    if (!surelyFits(fitsServer, forwarded)) {
      continue;
    }
    report.calls++;
    if (!fitsListed(sent)) {
      throw new Error(`it refuses ${JSON.stringify(sent)}: ${ajv.errorsText(fitsListed.errors)}`);
    }
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { calls, ...shown } = JSON.parse(line);
  try {
    check({ calls, ...shown });
  } catch (error) {
    report.problems.push(`${error.message} in ${JSON.stringify(shown)}`);
  }
}
console.log(JSON.stringify(report));
