// An attempt's output, with its search, its download and the switch that follows its end.
import { Prose } from "../../lib/parts.js";
import { useQuery } from "../../lib/router.js";
import { html, useMemo, useState } from "../../lib/ui.js";
import { isFinished } from "../facts.js";
import { Screen } from "./screen.js";
import { Matches } from "./search.js";
import { Source } from "./source.js";

/** `children` choose the attempt. */
export function Output({ project, job, attempt, children }) {
  const [{ find: words, at: place }, setQuery] = useQuery();
  const source = useMemo(() => new Source(project, attempt.id), [attempt.id]);
  /** The source whose end the reader has turned away from. */
  const [paused, setPaused] = useState(null);
  /** Asking again searches what has come since. */
  const [searches, setSearches] = useState(0);
  const at = /^\d+$/.test(place) ? Number(place) : null;
  const isFollowing = at === null && paused !== source;

  function follow(isWanted) {
    setPaused(isWanted ? null : source);
    if (isWanted && at !== null) setQuery({ at: null });
  }

  function search(event) {
    event.preventDefault();
    setSearches(searches + 1);
    setQuery({ find: event.target.elements.words.value });
  }

  return html`
    <section class="card output" aria-label="Output">
      <header>
        <h2>Output</h2>
        ${children}
        <form role="search" onSubmit=${search}>
          <input name="words" type="search" aria-label="Search the output" placeholder="Search, then Enter"
            maxlength="200" defaultValue=${words} />
        </form>
        ${isFinished(attempt)
          ? html`<button disabled=${isFollowing} onClick=${() => follow(true)}>Go to the end</button>`
          : html`<label>
              <input type="checkbox" checked=${isFollowing} onChange=${({ target }) => follow(target.checked)} />
              Follow
            </label>`}
        <${Download} source=${source} fileName="${job.job_spec.job_name}.log" />
      </header>
      ${words && html`<${Matches} key=${attempt.id + searches} ...${{ source, words, at }} />`}
      <${Screen} key=${attempt.id} ...${{ source, attempt, at, words, isFollowing }} onFollow=${follow} />
    </section>
  `;
}

function Download({ source, fileName }) {
  const [{ isBusy, fault }, setState] = useState({});

  async function download() {
    setState({ isBusy: true });
    setState(await source.download(fileName).then(() => ({}), (error) => ({ fault: error.message })));
  }

  return html`
    <button disabled=${isBusy} onClick=${download}>${isBusy ? "Downloading…" : "Download"}</button>
    ${fault && html`<p class="notice bad" role="alert"><${Prose} text=${fault} /></p>`}
  `;
}
