//! The queries behind approvers, the page and the webhook. What those do is tested elsewhere, on SQLite.

use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::json;

use crate::common::approving::{PASSWORD, id};
use crate::rig::{Rig, STRANGER};

on_both!(an_approver_signs_in_on_one_server_and_works_on_another);

fn an_approver_signs_in_on_one_server_and_works_on_another(rig: Rig) {
    let (runtime, (sender, posts)) = (tokio::runtime::Runtime::new().unwrap(), channel());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let webhook = format!("http://{}", listener.local_addr().unwrap());
    let receive = move |body: String| async move { sender.send(body).unwrap() };
    runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(receive)).await });
    let (one, two) = (rig.serve_with(&["--webhook", &webhook]), rig.serve());
    let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy();
    let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let sign_in = |form: String| {
        let request = http.post(format!("{}/sign-in", one.url)).header("origin", &one.url);
        let response = request.header("content-type", "application/x-www-form-urlencoded").body(form).send().unwrap();
        response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };

    for tenant in ["default", "north"] {
        let principal = json!({"id": "ann", "tenant": tenant});
        let chat = one.ok("/v1/conversations", json!({"principal": principal}))["id"].as_str().unwrap().to_owned();
        let args = json!({"to": STRANGER, "amount": 1});
        let asked =
            two.ok("/v1/authorize", json!({"principal": principal, "conversation": chat, "tool": "pay", "args": args}));
        // The notice that the previous tenant's request was settled may come first.
        let mut received = std::iter::from_fn(|| posts.recv_timeout(Duration::from_secs(60)).ok());
        assert!(received.find(|post| post.contains("approval.requested")).unwrap().contains(id(&asked)));

        assert_eq!(rig.run_with(&["approvers", "add", "bo", "--tenant", tenant], PASSWORD).status, 0);
        let login =
            |password| one.post("", "/v1/sessions", json!({"name": "bo", "tenant": tenant, "password": password}));
        assert_ne!(login("not the pass phrase").0, 200);
        let session = login(PASSWORD).1["token"].as_str().unwrap().to_owned();
        assert!(two.get(&session, "/v1/approvals").1.to_string().contains(id(&asked)));
        for form in [format!("token={}", one.approver), format!("name=bo&tenant={tenant}&password={PASSWORD}")] {
            let cookie = sign_in(form);
            for path in ["/approvals", "/history", "/decisions?verdict=confirm", &format!("/conversations/{chat}")] {
                let page = http.get(format!("{}{path}", one.url)).header("cookie", &cookie).send().unwrap();
                assert!(page.status() == 200 && page.text().unwrap().contains(STRANGER), "{path}");
            }
        }
        let ruling = json!({"digest": asked["digest"], "decision": "approve"});
        assert_eq!(two.post(&session, &format!("/v1/approvals/{}", id(&asked)), ruling).0, 200);
        rig.ok(&["approvers", "remove", "bo", "--tenant", tenant]);
        assert_eq!(two.get(&session, "/v1/approvals").0, 401);
    }
    rig.assert_sound();
}
