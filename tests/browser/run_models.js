// Usage: node run_models.js FOLDER
// Runs the jobs of FOLDER/jobs.json on ONNX Runtime Web's WebGPU provider, and writes results.json.
// A job is {model, kernels, feeds}; a tensor is {type, dims, data}.
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { withPage } from "./browser.js";

const folder = process.argv[2];
const DIST = fileURLToPath(new URL("node_modules/onnxruntime-web/dist", import.meta.url));
const BUNDLES = { native: "ort.webgpu.min.mjs", javascript: "ort.min.mjs" };
const TYPES = { ".mjs": "text/javascript", ".wasm": "application/wasm", "": "text/html" };

// WebGPU needs a page from a server; about:blank has no navigator.gpu.
async function serve(request, response) {
  const name = basename(request.url);
  const path = join(request.url.startsWith("/dist/") ? DIST : folder, name);
  const body = name ? await readFile(path).catch(() => null) : "<!doctype html>";
  response.writeHead(body ? 200 : 404, { "content-type": TYPES[extname(name)] ?? "application/octet-stream" });
  response.end(body);
}

// This function runs in the page.
async function runInPage({ bundle, model, feeds }) {
  // The log stays in the page, because a message costs milliseconds on its way out.
  const log = (globalThis.placementLog ??= []);
  log.length = 0;
  for (const level of ["log", "info", "debug", "warn", "error"]) {
    console[level] = (line) => String(line).includes("VerifyEachNodeIsAssignedToAnEp") && log.push(line);
  }
  const ort = await import(`./dist/${bundle}`);
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(model, {
    executionProviders: ["webgpu"],
    graphOptimizationLevel: "disabled",
    logSeverityLevel: 0,
    logVerbosityLevel: 0,
  });
  const mapValues = (object, change) =>
    Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
  const outputs = await session.run(mapValues(feeds, ({ type, dims, data }) => new ort.Tensor(type, data, dims)));
  // The first session stays, or the device and its compiled shaders would go with each one.
  globalThis.firstSession ??= session;
  if (session !== globalThis.firstSession) await session.release();
  const plain = ({ type, dims, data }) => ({ type, dims, data: Array.from(data, Number) });
  return JSON.stringify({ outputs: mapValues(outputs, plain), log });
}

// The runtime logs a line for each provider and then one for each of its nodes, or else that one
// provider took them all.
function nodesOnCpu(lines) {
  if (!lines.some((line) => line.includes("placed on"))) throw new Error("the log has no placements");
  if (lines.some((line) => line.includes("All nodes placed on [CPU"))) return ["*"];
  const names = [];
  let isCpu = false;
  for (const line of lines) {
    const name = line.match(/\]\s+\w+ \((.*)\)/)?.[1];
    if (line.includes("placed on")) isCpu = line.includes("[CPUExecutionProvider]");
    else if (isCpu && name) names.push(name);
  }
  return names;
}

async function runJobs(page, origin, jobs) {
  const results = [];
  for (const [index, job] of jobs.entries()) {
    if (job.kernels !== jobs[index - 1]?.kernels || results.at(-1).error) await page.goto(origin);
    try {
      const { outputs, log } = JSON.parse(await page.evaluate(runInPage, { ...job, bundle: BUNDLES[job.kernels] }));
      results.push({ outputs, on_cpu: nodesOnCpu(log) });
    } catch (error) {
      results.push({ error: String(error) });
    }
  }
  return results;
}

const server = createServer(serve);
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
try {
  const jobs = JSON.parse(await readFile(join(folder, "jobs.json"), "utf8"));
  const results = await withPage((page) => runJobs(page, `http://127.0.0.1:${server.address().port}/`, jobs));
  await writeFile(join(folder, "results.json"), JSON.stringify(results));
} finally {
  server.close();
}
