// An attempt's output on the server, as bytes by offset.
import { ApiError, inProject, request } from "../../lib/api.js";

export class Source {
  constructor(project, attemptId) {
    Object.assign(this, { project, attemptId });
  }

  /** `range` has fields of `logs/stream`. */
  open(range, signal) {
    const body = { job_submission_id: this.attemptId, ...range };
    return request(inProject(this.project, "logs/stream"), body, { signal });
  }

  /** `{ start, bytes }`, with up to `most` of them. */
  async read(range, most, signal) {
    const response = await this.open(range, signal);
    let bytes = new Uint8Array();
    for await (const piece of piecesOf(response)) {
      bytes = joined(bytes, piece.subarray(0, most - bytes.length));
      if (bytes.length === most) break;
    }
    return { start: Number(response.headers.get("X-Moorage-Offset")), bytes };
  }

  /** A browser keeps a large blob on disk. */
  async download(fileName) {
    const href = URL.createObjectURL(await (await this.open({})).blob());
    Object.assign(document.createElement("a"), { href, download: fileName }).click();
    URL.revokeObjectURL(href);
  }
}

/** Safari can't iterate over a stream. */
export async function* piecesOf(response) {
  const reader = response.body.getReader();
  try {
    for (let piece; !(piece = await reader.read()).done; ) yield piece.value;
  } catch {
    throw new ApiError("The connection to the server was lost.");
  } finally {
    reader.cancel().catch(() => {}); // It fails only if the stream has.
  }
}

export function joined(first, second) {
  const bytes = new Uint8Array(first.length + second.length);
  bytes.set(first);
  bytes.set(second, first.length);
  return bytes;
}
