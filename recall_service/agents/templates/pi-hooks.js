export default function (pi) {
  const fire = (event) => async () => void (await hook(event));
  pi.on("session_start", fire("start"));
  // agent_end is the one that every release of pi and OMP has. Firing before a retry only costs an idle look.
  pi.on("agent_end", fire("turn"));
  pi.on("session_shutdown", fire("end"));
}
