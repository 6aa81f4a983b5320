// Has the approver's device make a passkey, or sign an approval with one. The challenges are those of webauthn.rs.
"use strict";

const ALGORITHMS = [-7, -8, -257];
const CAUSES = {
  NotAllowedError: "It was cancelled, or your device could not verify you, or it has none of your passkeys for this site",
  InvalidStateError: "This device has one of your passkeys already",
};

function toText(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

function toBytes(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
}

function hash(lines) {
  return crypto.subtle.digest("SHA-256", new TextEncoder().encode(lines.join("\n")));
}

function held(form) {
  return form.dataset.passkeys.split(" ").filter(Boolean).map((id) => ({ type: "public-key", id: toBytes(id) }));
}

async function sign(form, lines) {
  const publicKey = { challenge: await hash(lines), allowCredentials: held(form), userVerification: "required" };
  const { id, response } = await navigator.credentials.get({ publicKey });
  return JSON.stringify({
    id,
    authenticator_data: toText(response.authenticatorData),
    client_data: toText(response.clientDataJSON),
    signature: toText(response.signature),
  });
}

async function enrol(form) {
  const { tenant, login } = form.dataset;
  const publicKey = {
    rp: { name: "Gatewright" },
    // A device replaces a passkey that has the same user id, and the record would still hold the old one.
    user: { id: crypto.getRandomValues(new Uint8Array(16)), name: login, displayName: login },
    challenge: crypto.getRandomValues(new Uint8Array(32)),
    pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: { userVerification: "required", residentKey: "preferred" },
    excludeCredentials: held(form),
  };
  const { id, response } = await navigator.credentials.create({ publicKey });
  const { credential, public_key: key, algorithm, voucher } = form.elements;
  [credential.value, key.value, algorithm.value] = [id, toText(response.getPublicKey()), response.getPublicKeyAlgorithm()];
  if (held(form).length) voucher.value = await sign(form, ["gatewright passkey 1", tenant, login, key.value]);
  form.submit();
}

async function approve(form, button) {
  const { digest, lasting, signature } = form.elements;
  const choice = lasting?.value === "true" ? "lasting" : "once";
  signature.value = await sign(form, ["gatewright approval 1", form.dataset.request, digest.value, choice]);
  // The page may have been brought up to date meanwhile, and a form that has left it cannot be sent.
  if (!form.isConnected) throw new Error("The request has changed. Read it again");
  form.requestSubmit(button);
  signature.value = "";
}

function explain(error) {
  const notice = document.getElementById("passkey-error");
  const hasName = window.isSecureContext && !/^[\d.]+$|:/.test(location.hostname);
  const cause = hasName ? (CAUSES[error.name] ?? error.message) : "Passkeys need https and a host name, or localhost";
  if (!notice) return;
  notice.textContent = `Nothing was signed. ${cause.replace(/\.$/, "")}.`;
  notice.hidden = false;
  notice.scrollIntoView({ block: "nearest" });
}

// This runs before page.js sees the form, which then gets it once it is signed.
document.addEventListener(
  "submit",
  (event) => {
    const { target: form, submitter } = event;
    const signs = submitter?.value === "approve" && form.elements.signature?.value === "";
    if (form.id !== "enrol" && !signs) return;
    event.preventDefault();
    event.stopPropagation();
    (signs ? approve(form, submitter) : enrol(form)).catch(explain);
  },
  { capture: true },
);
