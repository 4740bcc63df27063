// Written by `funes add`, which overwrites edits. `funes remove` deletes it.
import { execFile } from "node:child_process";

const [program, ...words] = __HOOK__;

// Resolves to what the hook printed. It never rejects: a broken memory must not break the agent.
function hook(event, { cwd, session } = {}) {
  const args = [...words, "--event", event, ...(session ? ["--session", session] : [])];
  return new Promise((resolve) => {
    execFile(program, args, { cwd, timeout: 10000 }, (error, output) => resolve(error ? "" : output.trim())).stdin?.end();
  }).catch(() => "");
}

