/* The view and its settings, which live in the URL: `#view=flame&measure=peak`. */

/**
 * An empty value removes the setting.
 * @typedef {Record<string, string | number>} Settings
 */

/** @param {string} name */
function setting(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) || "";
}

/**
 * The choice that the URL names, or else the first.
 * @template {{key: string}} T
 * @param {string} name
 * @param {readonly T[]} choices
 */
function chosen(name, choices) {
  const key = setting(name);
  return choices.find(choice => choice.key === key) || choices[0];
}

/**
 * The address of this view with other settings. Another view keeps only the theme.
 * @param {Settings} changes
 */
function addressWith(changes) {
  const settings = new URLSearchParams("view" in changes ? "" : location.hash.slice(1));
  for (const [name, value] of Object.entries({
    ...changes,
    theme: changes.theme || setting("theme"),
  }))
    if (value === "") settings.delete(name);
    else settings.set(name, String(value));
  return `#${settings}`;
}

/**
 * Changes settings as a step in the browser's history, and draws the view anew.
 * @param {Settings} changes
 */
function go(changes) {
  history.pushState(null, "", addressWith(changes));
  dispatchEvent(new Event("hashchange"));
}

/**
 * Keeps a change that the view has already drawn.
 * @param {Settings} changes
 */
function keep(changes) {
  history.replaceState(null, "", addressWith(changes));
}
