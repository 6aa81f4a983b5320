//! Everything that the hook asks of the gate.

use smol_str::SmolStr;

use crate::door::http::Client;
use crate::door::{GateClient, Next, Question, Response};
use crate::engine::Ruling;
use crate::model::{Event, Json, Opening, Request};

/// The hook's way to a gate.
pub struct HookClient {
    client: GateClient,
    /// Records the person's yes on a shared server, which a host's token cannot.
    approver: Option<GateClient>,
}

impl HookClient {
    /// `approver` is a client with an approver's token for the same shared server.
    pub fn new(client: GateClient, approver: Option<Client>) -> HookClient {
        HookClient { client, approver: approver.map(GateClient::Remote) }
    }

    pub(super) async fn open(&self, opening: Opening) -> anyhow::Result<SmolStr> {
        self.client.open_conversation(opening).await
    }

    /// Gives what the model is to read instead, if the event is a result that is checked on reading.
    pub(super) async fn report(&self, conversation: &SmolStr, event: Event) -> anyhow::Result<Option<Json>> {
        Ok(self.client.report(conversation, event).await?.cleaned)
    }

    pub(super) async fn ask(&self, request: Request) -> anyhow::Result<Next> {
        self.client.ask(request).await
    }

    pub(super) async fn withdraw(&self, approval: SmolStr) -> anyhow::Result<()> {
        self.client.withdraw(approval).await
    }

    pub(super) fn is_embedded(&self) -> bool {
        matches!(self.client, GateClient::Embedded(..))
    }

    pub(super) fn can_approve(&self) -> bool {
        self.is_embedded() || self.approver.is_some()
    }

    /// Tests the approver token before the person is asked, by approving with a digest that matches no call. A bad
    /// token then fails while the call can still be blocked.
    pub(super) async fn check_approver(&self, approval: &SmolStr) -> anyhow::Result<()> {
        if self.approver.is_some() { self.approve(approval, "0".repeat(64), false).await } else { Ok(()) }
    }

    /// Records that a person said yes to `request` for the reasons `rules`, and takes its permit. `approval` is the
    /// request that they were shown, unless that was withdrawn.
    pub(super) async fn record_yes(
        &self,
        request: Request,
        rules: &[SmolStr],
        approval: Option<Waiting>,
    ) -> anyhow::Result<()> {
        if let Some(Waiting { id, digest, lasting }) = approval {
            self.approve(&id, digest, lasting).await?;
        }
        // That request may have lapsed while the person thought. Their yes covers only the rules that they saw.
        let same_yes =
            async |Question { answer, approval }| match answer.deciding().all(|rule| rules.contains(&rule.name)) {
                true => Response::AtPrompt(yes(answer.digest.clone(), approval.lasting.is_some())),
                false => Response::Pending,
            };
        match self.client.ask_and_settle(&request, self.approver(), same_yes).await? {
            Next::Wait(unanswered) => self.withdraw(unanswered.approval.id).await,
            Next::Run(_) | Next::Refuse(_) => Ok(()),
        }
    }

    async fn approve(&self, approval: &SmolStr, digest: String, lasting: bool) -> anyhow::Result<()> {
        self.approver().settle_at_prompt(approval, yes(digest, lasting)).await
    }

    fn approver(&self) -> &GateClient {
        self.approver.as_ref().unwrap_or(&self.client)
    }
}

fn yes(digest: String, lasting: bool) -> Ruling {
    Ruling { digest, approve: true, note: Some("In the coding agent's prompt.".into()), lasting }
}

/// A request that the person was shown.
pub(super) struct Waiting {
    pub id: SmolStr,
    pub digest: String,
    /// Whether a yes to it lasts beyond the conversation.
    pub lasting: bool,
}
