// Written by `funes add`, which overwrites edits. `funes remove` deletes it.
// OMP offers MCP tools only as commands behind another tool. This puts recall among the model's own.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const { command, args, env } = __SERVER__;

async function recall(params, signal) {
  const options = { env: { ...process.env, ...env }, stdio: ["pipe", "pipe", "ignore"], signal, timeout: 60000 };
  const server = spawn(command, args, options);
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const replies = createInterface({ input: server.stdout });
  server.on("error", () => replies.close());
  server.stdin.on("error", () => replies.close());
  try {
    const clientInfo = { name: "omp", version: "1" };
    send({ id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } });
    for await (const line of replies) {
      const { id, result, error } = JSON.parse(line);
      if (error || result?.isError) throw new Error(error?.message ?? result.content[0].text);
      if (id === 2) return { content: result.content };
      if (id === 1) {
        send({ method: "notifications/initialized" });
        send({ id: 2, method: "tools/call", params: { name: "recall", arguments: params } });
      }
    }
    throw new Error("The funes server did not answer. Run `funes doctor`.");
  } finally {
    server.stdin.end();
  }
}

export default function (pi) {
  const text = (description) => ({ type: "string", description });
  pi.registerTool({
    name: "funes_recall",
    label: "Recall",
    description:
      "Search the user's past sessions with every coding agent. Call it before you guess or redo work: when the user " +
      "refers to earlier work, when you need the reason for a design, or when an error may have been solved before.",
    loadMode: "essential",
    approval: "read",
    parameters: {
      type: "object",
      properties: { query: text("A plain question, with any exact names."), project: text("Only this project.") },
      required: ["query"],
    },
    execute: (_id, params, signal) => recall(params, signal),
  });
}
