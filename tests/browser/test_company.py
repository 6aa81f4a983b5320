"""Single sign-on against a real provider, passkeys on Chromium's virtual authenticator, and lasting approvals."""

import contextlib
import subprocess

from conftest import ACCOUNT, BILL, PHONE, sign_in_as
from playwright.sync_api import expect
from servers import HERE, MODULES, running, serving

SECRET = "a secret: with+odd&characters"


@contextlib.contextmanager
def single_sign_on(folder, algorithm, secret):
    with running("node", HERE / "provider.mjs", MODULES, algorithm, secret, stdin=subprocess.PIPE) as provider:
        options = ["--oidc-issuer", provider.stdout.readline().strip(), "--oidc-client-id", "gatewright"]
        options += ["--oidc-role", "approvers", "--oidc-tenant-claim", "org.id"]
        if secret:
            (folder / "secret").write_text(secret + "\r\n")
            options += ["--oidc-secret-file", folder / "secret"]
        with serving(folder / "state", *options) as server:
            print(f"{server.url}/sign-in/callback", file=provider.stdin, flush=True)
            assert "ready\n" in provider.stdout
            yield server


def at_the_provider(page, url, account):
    # The provider's own form names a font on another host.
    page.route("https://**", lambda route: route.abort())
    page.goto(url)
    page.get_by_role("link", name="Sign in with single sign-on").click()
    page.locator("[name=login]").fill(account)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def test_the_provider_gives_the_name_the_roles_and_the_tenant(tmp_path, open_page, inspect):
    with single_sign_on(tmp_path, "RS256", SECRET) as server:
        conversation = server.conversation("Pay the bill.", BILL, "north")
        asked = server.ask(conversation, "pay", "north", to=ACCOUNT, amount=5000)
        server.ask(server.conversation("Pay the bill.", BILL), "pay", to=ACCOUNT, amount=200)
        page, answers = open_page(), []
        page.on("request", lambda request: "/sign-in/callback" in request.url and answers.append(request.url))
        page.goto(server.url)
        inspect(page, "single-sign-on")
        at_the_provider(page, asked["approval"]["url"], "bo")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#outcome")).to_contain_text("Approved by bo@corp.example")
        assert server.ask(conversation, "pay", "north", to=ACCOUNT, amount=5000)["verdict"] == "allow"
        page.get_by_role("link", name="Queue", exact=True).click()
        expect(page.get_by_role("heading")).to_have_text("Nothing is waiting")

        other = open_page()
        other.goto(answers[0])
        expect(other.get_by_role("alert")).to_contain_text("began in another browser")
        refusals = {"cy": "needs `approvers`", "eve": "not verified your email", "heir": "another approver's name"}
        for account, why in refusals.items():
            other = open_page()
            at_the_provider(other, server.url, account)
            expect(other.get_by_role("alert")).to_contain_text(why)
        assert server.run("approvers", "list").split() == ["bo@corp.example", "north", "approvers,", "finance"]


def test_a_public_client_signs_in_and_a_removed_approver_is_signed_out(tmp_path, open_page):
    with single_sign_on(tmp_path, "ES256", "") as server:
        page = open_page()
        at_the_provider(page, f"{server.url}/decisions?tool=pay", "bo")
        expect(page).to_have_url(f"{server.url}/decisions?tool=pay")
        server.run("approvers", "remove", "bo@corp.example", "--tenant", "north")
        page.reload()
        expect(page.get_by_role("heading")).to_have_text("Sign in to approve")


def test_a_passkey_signs_the_approval_and_the_audit_checks_it(server, open_page, inspect):
    server.add_approver("Bo")
    conversation, page = server.conversation("Deploy it.", BILL), open_page(**PHONE)
    asked = server.ask(conversation, "deploy", version="7")
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True, "hasUserVerification": True}
    device = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": {**options, "isUserVerified": True}})
    # WebAuthn takes a host's name, and no address.
    url = asked["approval"]["url"].replace("127.0.0.1", "localhost")
    sign_in_as(page, url, "bo")
    page.get_by_role("link", name="Add one").click()
    page.get_by_role("button", name="Add a passkey").click()
    fingerprint = page.locator(".fingerprint").inner_text()
    inspect(page, "passkeys")

    page.goto(url)
    devtools.send("WebAuthn.setUserVerified", {**device, "isUserVerified": False})
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was signed")
    inspect(page, "unsigned")
    assert server.ask(conversation, "deploy", version="7")["verdict"] == "confirm"
    devtools.send("WebAuthn.setUserVerified", {**device, "isUserVerified": True})
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#outcome")).to_contain_text("Approved by Bo")
    assert server.ask(conversation, "deploy", version="7")["verdict"] == "allow"

    (server.state / "passkeys.jsonl").write_text(listed := server.run("approvers", "passkeys"))
    assert fingerprint in listed
    verified = server.run("audit", "verify", "--passkeys", server.state / "passkeys.jsonl")
    assert "1 approvals are signed by a passkey on your list" in verified


def test_two_people_give_a_lasting_approval_and_one_revokes_it(server, open_page, inspect):
    def wire(amount):
        return server.ask(server.conversation("Pay the bill.", BILL), "wire", to=ACCOUNT, amount=amount)

    asked = wire(25000)
    for name in ("bo", "cy"):
        server.add_approver(name)
        page = open_page(**PHONE)
        sign_in_as(page, asked["approval"]["url"], name)
        page.get_by_label("Also in later conversations.").check()
        if name == "cy":
            expect(page.locator("#needs")).to_contain_text("Approved so far by bo")
            inspect(page, "second-approver")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#so-far, #outcome")).to_be_in_viewport()
    expect(page.locator("#outcome")).to_contain_text("Approved by bo and by cy")
    assert wire(900)["verdict"] == "allow"
    page.get_by_role("link", name="See those in force").click()
    inspect(page, "lasting")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("That approval has ended")).to_be_visible()
    assert wire(900)["verdict"] == "confirm"
