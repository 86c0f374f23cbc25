// Every view is its URL. A plain link within the console is followed without a reload.
import { store } from "./store.js";

export const address = store(new URL(location));

export function go(url, { replace = false } = {}) {
  const isNewPage = new URL(url, location).pathname !== location.pathname;
  history[replace ? "replaceState" : "pushState"](null, "", url);
  address.set(new URL(location));
  if (isNewPage) scrollTo(0, 0);
}

/** Such as `pathTo("main", "runs", "train")`. */
export function pathTo(project, ...parts) {
  return `/p/${[project, ...parts].map(encodeURIComponent).join("/")}`;
}

/** This page's URL with these changes to its query. An empty value is left out. */
export function withQuery(changes) {
  const { pathname, search } = address.get();
  const query = new URLSearchParams(search);
  for (const [name, value] of Object.entries(changes)) {
    if (value || value === 0) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `${pathname}?${query}` : pathname;
}

/** The query as an object, and a function that changes it in place. */
export function useQuery() {
  const query = Object.fromEntries(address.use().searchParams);
  return [query, (changes) => go(withQuery(changes), { replace: true })];
}

addEventListener("popstate", () => address.set(new URL(location)));
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.defaultPrevented);
  if (isPlain && link?.getAttribute("href")?.startsWith("/p/")) {
    event.preventDefault();
    go(link.href);
  }
});
