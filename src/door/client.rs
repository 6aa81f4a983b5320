//! How the MCP proxy, the hook and the commands reach the one gate: on its embedded store, or on a shared server.

use std::time::Duration;

use smol_str::SmolStr;

use crate::approval::{Approval, ApprovalList, ApprovalQuery, LastingApproval, LastingList};
use crate::door::http::Client;
use crate::engine::Ruling;
use crate::gate::{Answer, Caller, Gate, Overrule, Receipt, Refutation, RefutationList};
use crate::model::{Event, Json, Opening, Request};

/// A gate, and a credential for it. An error permits nothing.
#[derive(Clone)]
pub enum GateClient {
    /// In this process.
    Embedded(Gate, Caller),
    /// Over HTTP.
    Remote(Client),
}

impl From<Gate> for GateClient {
    /// As the host. What it settles counts as the shared token's answer: no name, and no role.
    fn from(gate: Gate) -> GateClient {
        GateClient::Embedded(gate, Caller::Local)
    }
}

impl GateClient {
    /// Opens a conversation, or joins the one with the same [`Opening::key`], and gives its id.
    pub async fn open_conversation(&self, opening: Opening) -> anyhow::Result<SmolStr> {
        Ok(match self {
            GateClient::Embedded(gate, _) => gate.join_conversation(opening).await?,
            GateClient::Remote(client) => client.open_conversation(&opening).await?.id,
        })
    }

    /// Records something that the agent read.
    pub async fn report(&self, conversation: &SmolStr, event: Event) -> anyhow::Result<Receipt> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.report(caller.clone(), conversation.clone(), event).await?,
            GateClient::Remote(client) => client.report(conversation, &event).await?,
        })
    }

    /// Decides a call. If its checks are still running, asks again to wait for them,
    /// so that the door can show any warning.
    pub async fn authorize(&self, request: Request) -> anyhow::Result<Answer> {
        let answer = self.authorize_once(&request).await?;
        if answer.approval.as_ref().is_some_and(|approval| approval.checking) {
            return self.authorize_once(&request).await;
        }
        Ok(answer)
    }

    async fn authorize_once(&self, request: &Request) -> anyhow::Result<Answer> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.authorize(caller.clone(), request.clone()).await?,
            GateClient::Remote(client) => client.authorize(request).await?,
        })
    }

    /// Notes that the call of the permit `token` did not run.
    pub async fn release(&self, token: String) -> anyhow::Result<()> {
        match self {
            GateClient::Embedded(gate, caller) => drop(gate.release(caller.clone(), token).await?),
            GateClient::Remote(client) => {
                client.post::<Json>(&["v1", "permits", "release"], &serde_json::json!({"token": token})).await?;
            }
        }
        Ok(())
    }

    /// The approval `id`, after waiting up to `wait` for a person.
    pub async fn approval(&self, id: &SmolStr, wait: Duration) -> anyhow::Result<Approval> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.approval(caller.clone(), id.clone(), wait).await?,
            GateClient::Remote(client) => client.approval(id, wait).await?,
        })
    }

    /// Up to `limit` requests, from as many pages as that takes.
    pub async fn approvals(&self, mut query: ApprovalQuery, limit: usize) -> anyhow::Result<Vec<Approval>> {
        let mut all = Vec::new();
        loop {
            let page: ApprovalList = match self {
                GateClient::Embedded(gate, caller) => {
                    crate::review::approvals_to_read(gate, caller.clone(), query).await?
                }
                GateClient::Remote(client) => client.approvals(query).await?,
            };
            all.extend(page.approvals);
            query.before = page.next;
            if page.next.is_none() || all.len() >= limit {
                all.truncate(limit);
                return Ok(all);
            }
        }
    }

    /// Approves or rejects the request `id`. The gate checks the credential against the rules' `approver` clauses.
    pub async fn settle(&self, id: &SmolStr, ruling: Ruling) -> anyhow::Result<Approval> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.settle(caller.clone(), id.clone(), ruling).await?,
            GateClient::Remote(client) => client.post(&["v1", "approvals", id], &ruling).await?,
        })
    }

    /// Ends a request that nobody will answer. On a shared server it lapses by itself.
    pub async fn withdraw(&self, id: SmolStr) -> anyhow::Result<()> {
        if let GateClient::Embedded(gate, _) = self {
            gate.withdraw(id).await?;
        }
        Ok(())
    }

    /// The approval `id`, as an approver may read it. A server withholds secrets by itself.
    pub async fn approval_to_read(&self, id: &SmolStr) -> anyhow::Result<Approval> {
        let approval = self.approval(id, Duration::ZERO).await?;
        let GateClient::Embedded(gate, caller) = self else { return Ok(approval) };
        Ok(crate::review::approval_to_read(gate, caller.clone(), approval).await?)
    }

    /// The lasting approvals in force.
    pub async fn lasting_approvals(&self) -> anyhow::Result<LastingList> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => crate::review::lasting_to_read(gate, caller.clone()).await?,
            GateClient::Remote(client) => client.get(&["v1", "lasting"]).await?,
        })
    }

    /// Ends the lasting approval `id`.
    pub async fn revoke_lasting(&self, id: &SmolStr) -> anyhow::Result<LastingApproval> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.revoke_lasting(caller.clone(), id.clone()).await?,
            GateClient::Remote(client) => client.delete(&["v1", "lasting", id]).await?,
        })
    }

    /// The refutations that stand in `conversation`.
    pub async fn refutations(&self, conversation: &SmolStr) -> anyhow::Result<RefutationList> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.refutations(caller.clone(), conversation.clone()).await?,
            GateClient::Remote(client) => client.get(&["v1", "conversations", conversation, "findings"]).await?,
        })
    }

    /// Overrules one of them.
    pub async fn overrule(&self, id: &SmolStr, overrule: Overrule) -> anyhow::Result<Refutation> {
        Ok(match self {
            GateClient::Embedded(gate, caller) => gate.overrule(caller.clone(), id.clone(), overrule).await?,
            GateClient::Remote(client) => client.post(&["v1", "conversations", id, "overrule"], &overrule).await?,
        })
    }

    /// Ends the session whose token this client uses.
    pub async fn sign_out(&self) -> anyhow::Result<()> {
        match self {
            GateClient::Embedded(gate, caller) => gate.sign_out(caller.clone()).await?,
            GateClient::Remote(client) => drop(client.delete::<Json>(&["v1", "sessions"]).await?),
        }
        Ok(())
    }
}
