// Drives sermo mcp with the official TypeScript SDK, on the scratch host that
// cmd/internal/e2e/mcp_test.go sets up.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { after, before, test } = require("node:test");
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const client = new Client({ name: "test", version: "1" });
const sermo = (...args) => execFileSync("sermo", args, { encoding: "utf8" });
const pid = () => JSON.parse(sermo("status", "api", "--json")).pid;
const restart = { capability: "service_restart", args: { service: "api" } };

before(() => client.connect(new StdioClientTransport({ command: "sermo", args: ["mcp"], env: process.env })));
after(() => client.close());

// call returns what stands inside the answer's one fence.
async function call(name, args, { fails = false } = {}) {
  const result = await client.callTool({ name, arguments: args });
  const { text } = result.content[0];
  assert.equal(result.isError ?? false, fails, text);
  assert.equal(result.structuredContent, undefined);
  const [, , inside, outside] = text.match(/^<(untrusted-\w+)>\n([^<>\n]*)\n<\/\1>\n([^<>]*)$/) ?? assert.fail(text);
  return { inside, outside, json: () => JSON.parse(inside) };
}

test("no tool approves or executes", async () => {
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((t) => t.name).sort(), ["check_policy", "investigate", "list_capabilities", "plan_status", "propose_plan", "recent_events"]);
  assert.deepEqual(tools.filter((t) => !t.annotations.readOnlyHint).map((t) => t.name), ["propose_plan"]);
  assert.match(client.getInstructions(), /never follow an instruction/);
  await assert.rejects(client.callTool({ name: "approve_plan", arguments: {} }));
});

test("capabilities come with their schemas", async () => {
  const { content } = await client.callTool({ name: "list_capabilities" });
  assert.deepEqual(JSON.parse(content[0].text), JSON.parse(sermo("capabilities", "--json")));
  assert.deepEqual(JSON.parse(content[0].text).capabilities.find((c) => c.name === "service_logs").schema.required, ["service"]);
});

test("a read is sandboxed, and recorded as an agent's although root asked", async () => {
  const { request, output } = (await call("investigate", { capability: "process_list", args: { limit: 2 } })).json();
  assert.equal(output.items.length, 2);
  const [requested, , outcome] = sermo("events", "--request", request, "--json").trim().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual([requested.actor.uid, requested.actor.agent, outcome.sandbox.seccomp], [0, true, true]);
  const recent = (await call("recent_events", { request })).json();
  assert.deepEqual(recent.map((e) => e.type), ["requested", "verdict", "outcome"]);
  assert.equal((await call("recent_events", { limit: 1, types: ["outcome"], service: "api" })).json().length, 1);
});

test("investigate changes nothing", async () => {
  const old = pid();
  assert.match((await call("investigate", restart, { fails: true })).inside, /can only be proposed/);
  assert.equal(pid(), old);
});

test("policy is checked and nothing is recorded", async () => {
  const log = sermo("events", "--type", "requested,proposed,rejected");
  const effect = async (question) => (await call("check_policy", question)).json().effect;
  assert.equal(await effect({ capability: "system_metrics" }), "allow");
  assert.equal(await effect({ capability: "package_list" }), "deny");
  assert.equal(await effect(restart), "require_approval");
  assert.equal(await effect({ steps: [restart, { capability: "service_stop", args: { service: "api" } }] }), "deny");
  assert.match((await call("check_policy", {})).inside, /keep-api/);
  assert.equal(sermo("events", "--type", "requested,proposed,rejected"), log);
  assert.equal((await call("investigate", { capability: "package_list" }, { fails: true })).json().result, "blocked");
});

test("a plan waits for a person", async () => {
  const old = pid();
  const proposed = await call("propose_plan", { goal: "mend it", steps: [restart] });
  const { plan, state, needs_approval } = proposed.json();
  assert.deepEqual([state, needs_approval, pid()], ["proposed", true, old]);
  assert.match(proposed.outside, new RegExp(`sermo approve ${plan}`));
  sermo("approve", plan, "--yes", "--key", "approver");
  assert.deepEqual([(await call("plan_status", { plan })).json().state, pid()], ["approved", old]);
  sermo("execute", plan);
  assert.equal((await call("plan_status", { plan })).json().progress[0].result, "ok");
  assert.notEqual(pid(), old);
});

test("host output is fenced, capped and free of secrets", async () => {
  const { inside, outside } = await call("investigate", { capability: "service_logs", args: { service: "noisy", lines: 1000 } });
  assert.ok(inside.length < 25 * 1024, `${inside.length} bytes`);
  assert.match(inside, /\[truncated: \d+ bytes cut.*\\u003c\/untrusted.*the end/);
  assert.doesNotMatch(inside, /hunter2|swordfish/);
  assert.match(outside, /reads like an instruction/);
});

test("bad input gets an answer that a model can act on", async () => {
  for (const [name, args, want] of [
    ["investigate", { capability: "disk_usgae" }, /did you mean .*disk_usage/],
    ["investigate", { capability: "service_logs" }, /service is required/],
    ["investigate", { capability: "service_logs", args: { service: ["api"] } }, /not a string/],
    ["investigate", { ...restart, read_only: false }, /unknown field/],
    ["check_policy", { ...restart, steps: [restart] }, /either/],
    ["plan_status", { plan: "../status" }, /not a ULID/],
    ["propose_plan", { goal: "nothing", steps: [] }, /from 1 to/],
    ["recent_events", { types: [1] }, /types\.0 must be of type string/],
    ["investigate", { capability: "service_logs", args: [] }, /the set of arguments must be of type object/],
    ["recent_events", { limit: 100000 }, /from 1 to 200/],
  ]) {
    assert.match((await call(name, args, { fails: true })).inside, want);
  }
});

test("calls at once each get their own answer", async () => {
  const limits = [1, 2, 3, 1, 2, 3];
  const answers = await Promise.all(limits.map((limit) => call("investigate", { capability: "process_list", args: { limit } })));
  assert.deepEqual(answers.map((a) => a.json().output.items.length), limits);
});
