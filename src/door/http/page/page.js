// Keeps the page up to date, shows times as the reader's own, and adds shortcuts. Every page works without it.
"use strict";

const POLL_MS = 2000;
// A request takes no answer for this long after the one before it, so that a second tap cannot decide it unseen.
const SETTLE_MS = 700;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en");
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
let rendered = Date.now();
let sending = false;

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    let words = absolute.format(at);
    if (time.dataset.now) {
      const seconds = (at - Number(time.dataset.now) - (Date.now() - rendered)) / 1000;
      const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 1.5 * size) ?? UNITS.at(-1);
      time.title = words;
      words = relative.format(Math.round(seconds / size), unit);
    }
    if (time.textContent !== words) time.textContent = words;
  }
}

function announce(words) {
  const status = document.getElementById("status");
  if (status.textContent !== words) status.textContent = words;
}

function keepNote(note) {
  const field = document.getElementById("note");
  if (field) {
    field.value = note;
    return;
  }
  const [words, quote] = [document.createElement("p"), document.createElement("blockquote")];
  words.textContent = "Your note was not recorded:";
  Object.assign(quote, { className: "said", dir: "auto", textContent: note });
  document.getElementById("outcome")?.append(words, quote);
}

function replace(page) {
  const focused = document.activeElement.id;
  const wasOpen = document.getElementById("decide") !== null;
  const warnings = document.getElementById("warnings")?.childElementCount ?? 0;
  const note = document.getElementById("note")?.value;
  const lasting = document.getElementById("lasting")?.checked;
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.title = page.title;
  document.getElementById("news").textContent = page.title;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if (note) keepNote(note);
  if (lasting) document.getElementById("lasting")?.toggleAttribute("checked", true);
  // What is new is at the top, and on a phone the buttons are several screens below it.
  if (wasOpen) document.getElementById("outcome")?.focus();
  if (document.getElementById("warnings")?.childElementCount > warnings) document.getElementById("warnings").scrollIntoView();
  rendered = Date.now();
  prepare();
}

// The browser parses the answer as a document, so no text is ever turned into markup here.
function poll() {
  const { version: seen, url: own } = document.querySelector("main").dataset;
  if (!seen || sending) return seen && setTimeout(poll, POLL_MS);
  const url = new URL(own ?? location.href, location.href);
  url.searchParams.set("seen", seen);
  const request = new XMLHttpRequest();
  request.open("GET", url);
  request.responseType = "document";
  request.timeout = 5 * POLL_MS;
  request.onloadend = () => {
    if (sending) return setTimeout(poll, POLL_MS);
    if (request.status === 200 && new URL(request.responseURL).pathname !== url.pathname) return location.assign(own ?? location.href);
    if (request.status === 200) replace(request.response);
    announce([200, 204].includes(request.status) ? "" : "The server does not answer, so this may be out of date.");
    setTimeout(poll, POLL_MS);
  };
  request.send();
}

function usesShortcuts() {
  return localStorage.getItem("shortcuts") !== "off";
}

// A key follows a link, but only moves the focus to a button or field, so that no single press decides anything.
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || !usesShortcuts()) return;
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("a")) target.click();
  else target.focus();
}

function onSubmit(event) {
  if (event.target.id !== "decide") return;
  const justArrived = document.getElementById("decided") && performance.now() < SETTLE_MS;
  if (sending || justArrived) return event.preventDefault();
  sending = true;
  event.target.elements.then.value = "next";
  // If the server does not answer, the page stays, and the approver may try again.
  setTimeout(() => (sending = false), 5 * POLL_MS);
}

function prepare() {
  showTimes();
  document.getElementById("keys")?.removeAttribute("hidden");
  const shortcuts = document.getElementById("shortcuts");
  if (shortcuts) {
    shortcuts.checked = usesShortcuts();
    shortcuts.onchange = () => localStorage.setItem("shortcuts", shortcuts.checked ? "on" : "off");
  }
  // Times that are filled in already are in the zone that the form names.
  const search = document.getElementById("search")?.elements;
  if (search && !search.from.value && !search.to.value) {
    search.zone.value = document.getElementById("zone").textContent = absolute.resolvedOptions().timeZone;
  }
}

// A browser keeps a link's fragment through the redirect to the sign-in page, but not through the form.
for (const next of document.querySelectorAll("input[name=next]")) {
  if (next.value && !next.value.includes("#")) next.value += location.hash;
}
const provider = document.getElementById("provider");
if (provider) provider.href += encodeURIComponent(location.hash);
document.addEventListener("keydown", onKey);
document.addEventListener("submit", onSubmit);
window.addEventListener("pageshow", () => (sending = false));
prepare();
setInterval(showTimes, 1000);
setTimeout(poll, POLL_MS);
