// From text to a plan, and from a plan to a run.
import { inProject, post } from "../lib/api.js";

const OFFERS_SHOWN = 8;

/** The `errors` and `warnings` of the `text`, and its `plan` if it has no errors. */
export async function review(project, text, signal) {
  const ask = (route, body) => post(inProject(project, route), body, { signal });
  let warnings = [];
  try {
    const draft = await ask("runs/parse", { text });
    const spec = draft.run_spec;
    warnings = draft.warnings;
    const plan = spec && (await ask("runs/get_plan", { run_spec: spec, max_offers: OFFERS_SHOWN }));
    return { text, errors: draft.errors, warnings, plan };
  } catch (error) {
    if (error.isOutage || signal.aborted) throw error;
    return { text, errors: [{ message: error.message }], warnings };
  }
}

export async function submit(project, { run_spec: spec, current_resource: seen }) {
  if (spec.repo_id) await introduceRepo(project, spec);
  const plan = { run_spec: spec, current_resource: seen };
  return post(inProject(project, "runs/apply"), { plan, force: false });
}

/** Initializing one that is known would drop the login that an earlier run gave. */
async function introduceRepo(project, { repo_id: id, repo_data: data, configuration }) {
  try {
    await post(inProject(project, "repos/get"), { repo_id: id, include_creds: false });
  } catch (error) {
    if (!error.isMissing) throw error;
    await post(inProject(project, "repos/init"), {
      repo_id: id,
      repo_info: data,
      repo_creds: { clone_url: configuration.repos[0].url },
    });
  }
}
