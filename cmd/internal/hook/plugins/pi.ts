// Written by sermo hook install, which will overwrite any change.
import { spawnSync } from "node:child_process";

const [program, ...args] = ["sermo"];

function consult(command, cwd) {
  try {
    const input = JSON.stringify({ command, cwd });
    const hook = spawnSync(program, args, { input, encoding: "utf8", timeout: 20000 });
    if (hook.error || hook.status !== 0) throw hook.error ?? new Error(hook.stderr);
    const { decision, reason } = JSON.parse(hook.stdout);
    return { decision, reason };
  } catch (error) {
    return { decision: "deny", reason: `sermo: cannot judge the command: ${error.message}` };
  }
}

export default function guard(pi) {
  pi.on("tool_call", async ({ toolName, input }, context) => {
    if (toolName !== "bash") return;
    const { decision, reason } = consult(input.command, context.cwd);
    if (decision === "allow") return;
    if (decision === "ask" && context.hasUI && (await context.ui.confirm(reason, input.command))) return;
    return { block: true, reason };
  });
}
