// What a page shows is in the address after `#`, so a link reproduces it and Back undoes it.

export function currentRoute() {
  const [, page, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page: page || "explore", params: new URLSearchParams(search) };
}

/** A value may be a list, and one that is null is left out. */
export function href(page, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  const search = new URLSearchParams(pairs).toString().replaceAll("%2F", "/");
  return `#/${page}${search && "?"}${search}`;
}

/** Change some of the present page's parameters. */
export function navigate(changes) {
  const { page, params } = currentRoute();
  const kept = Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)]));
  location.hash = href(page, { ...kept, ...changes });
}
