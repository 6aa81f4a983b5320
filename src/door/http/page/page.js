// Keeps the page up to date and shows times as the reader's own. Every page works without it.
"use strict";

const POLL_MS = 2000;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en");
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
let rendered = Date.now();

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

function replace(page) {
  const focused = document.activeElement.id;
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.title = page.title;
  document.getElementById("news").textContent = page.title;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  rendered = Date.now();
  showTimes();
}

// The browser parses the answer as a document, so no text is ever turned into markup here.
function poll() {
  const seen = document.querySelector("main").dataset.version;
  if (!seen) return;
  const url = new URL(location.href);
  url.searchParams.set("seen", seen);
  const request = new XMLHttpRequest();
  request.open("GET", url);
  request.responseType = "document";
  request.timeout = 5 * POLL_MS;
  request.onloadend = () => {
    if (request.status === 200 && new URL(request.responseURL).pathname !== url.pathname) return location.reload();
    if (request.status === 200) replace(request.response);
    announce([200, 204].includes(request.status) ? "" : "The server does not answer, so this may be out of date.");
    setTimeout(poll, POLL_MS);
  };
  request.send();
}

showTimes();
setInterval(showTimes, 1000);
setTimeout(poll, POLL_MS);
