// The URL names things, and the route wants their ids.
import { ApiError, inProject, post } from "../lib/api.js";

const PAGE_SIZE = 50;
/** No user can have this name. */
export const THE_SERVER = "(server)";

const cursorOf = (event) => `${event.recorded_at}_${event.id}`;

/** A page of `events`, with cursors to `newer` and `older` ones, or else what is `missing`. */
export async function loadEvents(project, { before, after, ...query }, signal) {
  let filters;
  try {
    filters = await filtersOf(project, query, signal);
  } catch (error) {
    if (error.isMissing) return { events: [], missing: error.message };
    throw error;
  }
  const cursor = after || before;
  const [time, id] = cursor ? cursor.split("_") : [];
  const page = { prev_recorded_at: time, prev_id: id, ascending: Boolean(after), limit: PAGE_SIZE + 1 };
  const found = await post("/api/events/list", { project_name: project, ...filters, ...page }, { signal });
  const [events, hasMore] = [found.slice(0, PAGE_SIZE), found.length > PAGE_SIZE];
  if (after && !hasMore) return loadEvents(project, query, signal);
  if (after) events.reverse();
  return {
    events,
    newer: cursor && events.length > 0 && cursorOf(events[0]),
    older: hasMore && cursorOf(events.at(-1)),
  };
}

export async function loadMembers(project, signal) {
  const { members } = await post(`/api/projects/${encodeURIComponent(project)}/get`, {}, { signal });
  return members.map((member) => member.user);
}

async function filtersOf(project, { type, run, fleet, by }, signal) {
  const idOf = async (route, body) => (await post(inProject(project, route), body, { signal })).id;
  return {
    include_target_types: type ? [type] : null,
    within_runs: run ? [await idOf("runs/get", { run_name: run })] : null,
    within_fleets: fleet ? [await idOf("fleets/get", { name: fleet })] : null,
    actors: by ? [await actorId(project, by, signal)] : null,
  };
}

async function actorId(project, name, signal) {
  if (name === THE_SERVER) return null;
  const user = (await loadMembers(project, signal)).find((each) => each.username === name);
  if (user) return user.id;
  throw new ApiError(`There is no member "${name}".`, { status: 400, code: "resource_not_exists" });
}
