export default function (amp) {
  const briefed = new Set();
  amp.on("agent.start", async (event) => {
    if (briefed.has(event.thread.id)) return {};
    briefed.add(event.thread.id);
    const root = amp.system?.workspaceRoot;
    const content = await hook("brief", { cwd: root ? amp.helpers.filePathFromURI(root) : undefined });
    return content ? { message: { content, display: false } } : {};
  });
}
