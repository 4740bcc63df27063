export default function (amp) {
  amp.on("session.start", async () => void (await hook("start")));
  amp.on("agent.end", async (event) => void (await hook("turn", { session: event.thread.id })));
  amp.onDispose?.(async () => void (await hook("end")));
}
