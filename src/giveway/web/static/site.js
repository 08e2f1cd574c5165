// The pages work without scripts. This one keeps them up to date, and shows times in the reader's zone.
"use strict";

const RECONNECT_AFTER = 1000; // ms
const MIN_PAUSE = 400; // ms between two fetches of the page
const AIMING = 1000; // ms for which an update waits after the pointer has moved near a button

const html = document.documentElement;

// Set the theme before the first paint, so that the other theme does not flash.
html.classList.add("scripted");
if (localStorage.theme) html.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (html.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.theme = html.dataset.theme = other === system ? "" : other;
}

// Times

const formats = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
  near: { format: nearNow },
};

function nearNow(date) {
  const seconds = (date - Date.now()) / 1000;
  const size = Math.abs(seconds);
  if (size > 7 * 86400) return date.toLocaleDateString(undefined, { dateStyle: "medium" });
  if (size < 2) return "just now";
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([n]) => size >= n);
  const text = `${Math.floor(size / length)} ${unit}`;
  return seconds < 0 ? `${text} ago` : `in ${text}`;
}

function localise(root, selector = "time") {
  for (const time of root.querySelectorAll(selector)) {
    const date = new Date(time.dateTime);
    const text = formats[time.dataset.form].format(date);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= formats.full.format(date);
  }
}

// Staying up to date. An event only says that something changed; the page is then fetched again.

const sessions = new BroadcastChannel("sessions"); // The tabs tell each other of signing in and out.
let stream, refreshTimer, isFetching, isStale;
let [loadsBegun, loadsOutdated, lastAim] = [0, 0, 0];

const isLive = () => document.body.dataset.changes && byId("main").dataset.refreshSeconds !== "";
const isAiming = () => lastAim > Math.max(lastSubmit, performance.now() - AIMING);

function showConnection(state, text) {
  byId("connection").className = state;
  if (byId("connection").textContent !== text) byId("connection").textContent = text;
}

// Only what the person was typing stays in sight, to be sent after signing in from another tab.
function showSignedOut() {
  const typedInto = [...document.querySelectorAll("[method=post]")].filter((form) => inputIn(form).length);
  if (!typedInto.length) return location.reload();
  for (const form of typedInto) form.classList.add("holds-input");
  html.classList.add("signed-out");
  notify("You are signed out. Sign in from another tab to keep what you have typed.", { isProblem: true });
}

async function load() {
  const turn = ++loadsBegun;
  try {
    const response = await fetch(location.href, { headers: { "Giveway-Update": "1" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn <= loadsOutdated) return;
    loadsOutdated = turn;
    if (response.status === 401) return showSignedOut();
    if (!page.getElementById("sections")) return showConnection("lost", "Out of date");
    if (stream?.readyState === EventSource.OPEN) showConnection("live", "Live");
    html.classList.remove("signed-out");
    localise(page);
    show(page);
  } catch (error) {
    if (!(error instanceof TypeError)) reportError(error); // A TypeError means no connection.
  }
}

// A copy that was asked for before an action must not be shown after it.
async function loadNow() {
  loadsOutdated = loadsBegun;
  if (isLive()) await load();
}

async function refresh() {
  isStale = true;
  if (isFetching || document.hidden) return;
  isFetching = true;
  clearTimeout(refreshTimer);
  while (isStale && !document.hidden) {
    // Rows keep their places while somebody reaches for a button, but not for ever.
    for (let waits = 0; waits < 30 && isAiming(); waits++) await sleep(100);
    isStale = false;
    const began = performance.now();
    await load();
    // A slow page waits longer, so that open tabs never keep a server busy.
    await sleep(Math.min(Math.max(MIN_PAUSE, 4 * (performance.now() - began)), 5000));
  }
  isFetching = false;
  refreshTimer = setTimeout(refresh, 1000 * (byId("main").dataset.refreshSeconds || 30) - MIN_PAUSE);
}

// A hidden tab disconnects, since a browser opens only six connections to a server.
function connect() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(document.body.dataset.changes);
  stream.onmessage = refresh;
  stream.onopen = () => {
    showConnection("live", "Live");
    refresh();
  };
  stream.onerror = () => {
    stream.close();
    showConnection("lost", "Reconnecting…");
    setTimeout(() => refresh().then(connect), RECONNECT_AFTER);
  };
}

document.addEventListener("pointermove", ({ target }) => {
  if (target.closest?.("tr, li, form")?.querySelector(BUTTONS)) lastAim = performance.now();
});

document.addEventListener("DOMContentLoaded", () => {
  localise(document);
  toEndOfLog();
  if (!document.body.dataset.changes) return;
  if (byId("notices").textContent) notify(byId("notices").textContent);
  byId("theme").addEventListener("click", switchTheme);
  setInterval(() => document.hidden || localise(document, "time[data-form=near]"), 1000);
  if (!isLive()) return;
  sessions.onmessage = loadNow;
  document.addEventListener("visibilitychange", connect);
  connect();
});
