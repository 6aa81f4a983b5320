//! The loop that every door runs for a call: ask the gate, ask a person if need be, settle, and ask the gate again.

use std::time::Duration;

use reqwest::StatusCode;
use smol_str::SmolStr;

use super::GateClient;
use super::http::ClientError;
use crate::approval::Approval;
use crate::engine::Ruling;
use crate::gate::{Answer, GateError};
use crate::model::{Request, Verdict};

/// What a door does next about a call.
pub enum Next {
    /// It lets the call run.
    Run(Answer),
    /// It gives the agent the answer's message.
    Refuse(Answer),
    /// The call waits for a person.
    Wait(Question),
}

/// A call that waits for a person.
#[derive(Clone)]
pub struct Question {
    /// The gate's `confirm`.
    pub answer: Answer,
    /// Its request for approval.
    pub approval: Box<Approval>,
}

impl Question {
    /// Whether the person at a door's own prompt can answer it. They have shown no name and no role, so a rule with an
    /// `approver` clause sends them to the approval page.
    pub fn is_for_prompt(&self) -> bool {
        self.approval.needs_no_named_approver()
    }
}

/// How a door's question to a person ended.
pub enum Response {
    /// They answered at the door's own prompt.
    AtPrompt(Ruling),
    /// The request is no longer pending.
    Settled,
    /// Nobody has answered yet.
    Pending,
}

impl GateClient {
    /// Decides a call. If it needs a person, `ask_person` puts the question, and once that is answered the call is
    /// decided again. An answer at the door's prompt is settled with `approver`'s credential.
    pub async fn ask_and_settle<F: Future<Output = Response>>(
        &self,
        request: &Request,
        approver: &GateClient,
        ask_person: impl FnOnce(Question) -> F,
    ) -> anyhow::Result<Next> {
        let question = match self.ask(request.clone()).await? {
            Next::Wait(question) => question,
            decided => return Ok(decided),
        };
        match ask_person(question.clone()).await {
            Response::AtPrompt(ruling) if question.is_for_prompt() => {
                approver.settle_at_prompt(&question.approval.id, ruling).await?;
            }
            Response::AtPrompt(_) | Response::Pending => return Ok(Next::Wait(question)),
            Response::Settled => {}
        }
        self.ask(request.clone()).await
    }

    /// The loop's first step alone, for a door that learns the person's answer only from a later event.
    pub async fn ask(&self, request: Request) -> anyhow::Result<Next> {
        let answer = self.authorize(request).await?;
        let waiting = answer.approval.as_ref().filter(|_| answer.verdict == Verdict::Confirm);
        Ok(match waiting.map(|waiting| waiting.id.clone()) {
            _ if answer.may_run() => Next::Run(answer),
            None => Next::Refuse(answer),
            Some(id) => Next::Wait(Question { answer, approval: self.approval(&id, Duration::ZERO).await?.into() }),
        })
    }

    /// [`GateClient::settle`], for an answer at a door's own prompt. It is no error if the request has lapsed, or was
    /// settled elsewhere.
    pub async fn settle_at_prompt(&self, id: &SmolStr, ruling: Ruling) -> anyhow::Result<()> {
        let Err(error) = self.settle(id, ruling).await else { return Ok(()) };
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(GateError::Conflict(_) | GateError::NotFound(_)), _)
            | (_, Some(ClientError::Refused { status: StatusCode::CONFLICT | StatusCode::NOT_FOUND, .. })) => Ok(()),
            _ => Err(error.context("the approver's token cannot record a yes or a no")),
        }
    }
}
