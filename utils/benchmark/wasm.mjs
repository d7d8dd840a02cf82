// Usage: node wasm.mjs FOLDER
// For each line that it reads, calls FOLDER/net.mjs that many times, and answers with a line.
// It reads the inputs from the files in0, in1, ..., and leaves the outputs in out0, out1, ...
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

process.chdir(process.argv[2]);
const { description, load } = await import(pathToFileURL("net.mjs"));
const net = await load();
const inputs = {};
description.inputs.forEach(({ name }, i) => {
  inputs[name] = new net.inputs[name].constructor(new Uint8Array(readFileSync(`in${i}`)).buffer);
});
const outputs = net.run(inputs);
description.outputs.forEach(({ name }, i) => writeFileSync(`out${i}`, outputs[name]));

function repeat(count) {
  for (let call = 0; call < count; ++call) net.run(inputs);
}

for await (const line of createInterface({ input: process.stdin })) {
  repeat(Number(line));
  console.log();
}
