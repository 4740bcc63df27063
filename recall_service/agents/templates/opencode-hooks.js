const EVENTS = { "session.created": "start", "session.idle": "turn" };

export const FunesHooks = async () => ({
  event: async ({ event }) => {
    if (EVENTS[event.type]) await hook(EVENTS[event.type]);
  },
  dispose: async () => void (await hook("end")),
});
