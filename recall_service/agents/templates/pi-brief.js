export default function (pi) {
  pi.on("before_agent_start", async (_event, ctx) => {
    if (ctx.sessionManager.getEntries().some((entry) => entry.message?.role === "assistant")) return;
    const content = await hook("brief", { cwd: ctx.cwd });
    if (content) return { message: { customType: "funes", content, display: true } };
  });
}
