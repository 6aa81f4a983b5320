//! Deciding a call, asking the person about it, and learning from later events what became of it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use smol_str::{SmolStr, format_smolstr};

use super::call::Call;
use super::handler::EventContext;
use super::input::EventName;
use super::link::Waiting;
use super::session::{OpenPrompt, Running};
use super::{Host, Reply};
use crate::door::{Next, Question};
use crate::model::{Event, Request};
use crate::permit::digest_of;
use crate::permit::random_id;

/// Not every host says that a person declined. Past this many open questions in a session, the oldest is taken as declined.
const MAX_ASKED: usize = 16;
/// Likewise, past this many calls with no result, the oldest is closed.
const MAX_RUNNING: usize = 64;
/// After this long, Codex may have shown the model part of a running command's output, so a new call could contain it.
const CODEX_MAX_UNSEEN: Duration = Duration::from_secs(2);

/// What a `call_id` begins with, for the call that has this id at the host.
fn prefix(id: &str) -> SmolStr {
    format_smolstr!("{:.48}", id.escape_default().to_string())
}

impl EventContext<'_> {
    pub(super) async fn decide(&self) -> anyhow::Result<Reply> {
        let notes = self.session.read()?;
        let call = self.call(&notes)?;
        let mut request = self.request(&call);
        let id = match &self.input.tool_use_id {
            // A skill's commands reuse their ids on every run, so they get random ones instead.
            Some(id) if self.input.hook_event_name == EventName::PreToolUse => prefix(id),
            _ => random_id()?.into(),
        };
        let version = call.version(&request);
        let call_id = format_smolstr!("{id}{version}");
        let (creates, shown) = {
            let touched = call.analyze();
            // No result follows a skill's command, and Codex shows the model a slow command's output as it comes.
            let is_unseen = self.host == Host::Codex || self.input.hook_event_name == EventName::PreSkillShellCommand;
            let reader = self.read_tool().filter(|_| is_unseen && call.is_shell());
            let shown = reader.iter().flat_map(|reader| {
                reader.printed(&touched.files, touched.command.secrets).filter_map(|file| reader.whole(&file))
            });
            let found = (touched.new_files(), shown.collect::<Vec<_>>());
            (request.resource, request.call_id) = (call.resource(touched), Some(call_id.clone()));
            found
        };
        let (tool, resource, counted) = (
            request.tool.clone(),
            request.resource.clone(),
            call.declared.is_some_and(|tool| !tool.measures.is_empty()),
        );
        drop(call);

        // The host tells us of a yes only after the call has run, so totals lag. Allow one unanswered counted call at a
        // time.
        let _counting = if counted { Some(self.hook.counting.lock().await) } else { None };
        if counted && !self.session.claim_totals(&call_id)? {
            return Ok(self.deny("Another call that counts towards a total is waiting for a person. Make this one again once that is answered."));
        }
        if notes.asked.iter().any(|asked| asked.call_id.ends_with(version.as_str())) {
            self.supersede(&version).await?;
        }
        if notes.running.iter().any(|running| running.tool.is_some()) {
            self.close_unread().await?;
        }
        let next = self.hook.link.ask(request).await;
        let asked = OpenPrompt {
            call_id: call_id.clone(),
            resource,
            rules: Vec::new(),
            approval: None,
            creates,
            lasting: false,
        };
        let reply = match next {
            Ok(Next::Run(_)) => {
                let running = Running {
                    call_id: call_id.clone(),
                    tool: Some(tool),
                    started: SystemTime::now(),
                    creates: asked.creates,
                };
                self.permit(running, shown).await.map(|()| (Reply::Silent, false))
            }
            Ok(next) => self.ask(next, asked, counted, notes.attended).await,
            Err(error) => Err(error),
        };
        if counted && !matches!(reply, Ok((_, true))) {
            self.session.release_totals(&call_id);
        }
        Ok(reply?.0)
    }

    fn deny(&self, reason: &str) -> Reply {
        Reply::deny(self.host, self.input.hook_event_name, reason)
    }

    /// Withdraws earlier questions about the same call, whose requests would hold this one up.
    async fn supersede(&self, version: &str) -> anyhow::Result<()> {
        let approvals: Vec<SmolStr> = self.session.update(|notes| {
            let same = notes.asked.iter_mut().filter(|asked| asked.call_id.ends_with(version));
            let approvals = same.filter_map(|asked| asked.approval.take()).collect();
            // With no `tool_use_id`, forget the earlier prompts,
            // or this call's result could be taken for a yes to one of them.
            notes.asked.retain(|asked| self.input.tool_use_id.is_some() || !asked.call_id.ends_with(version));
            approvals
        })?;
        for approval in approvals {
            self.hook.link.withdraw(approval).await?;
        }
        Ok(())
    }

    async fn permit(&self, running: Running, shown: Vec<Event>) -> anyhow::Result<()> {
        self.report(shown).await?;
        if self.input.hook_event_name == EventName::PreSkillShellCommand {
            return self.close([running]).await;
        }
        let oldest = self.session.update(|notes| {
            notes.running.push(running);
            (notes.running.len() > MAX_RUNNING).then(|| notes.running.remove(0))
        })?;
        self.close(oldest).await
    }

    /// Answers a call that may not run as it is. Also says whether the host now asks the person.
    async fn ask(
        &self,
        next: Next,
        mut asked: OpenPrompt,
        counted: bool,
        attended: bool,
    ) -> anyhow::Result<(Reply, bool)> {
        let link = &self.hook.link;
        let is_for_prompt = matches!(&next, Next::Wait(question) if question.is_for_prompt());
        let (answer, approval) = match next {
            Next::Wait(Question { answer, approval }) => (answer, Some(*approval)),
            Next::Run(answer) | Next::Refuse(answer) => (answer, None),
        };
        let message = answer.message.as_deref().unwrap_or("This call is denied.");
        let Some((approval, waiting)) = approval.zip(answer.approval.as_ref()) else {
            return Ok((self.deny(message), false));
        };
        if self.input.hook_event_name == EventName::PreSkillShellCommand {
            link.withdraw(waiting.id.clone()).await?;
            return Ok((
                self.deny(&format!("{message} Run it with the Bash tool, so that the person can be asked.")),
                false,
            ));
        }
        let approver = match self.host {
            // Whoever sits at the host is the principal, and has shown no role.
            _ if !is_for_prompt => Some("Another person"),
            // A yes that is not recorded would let the call run outside its totals.
            _ if counted && !link.can_approve() => Some("It counts towards a total, so a person"),
            // Codex runs the call after an "ask", and Gemini CLI with nobody at it waits for ever.
            Host::Codex => Some("A person"),
            Host::GeminiCli if !attended => Some("A person"),
            Host::ClaudeCode | Host::GeminiCli => None,
        };
        if let Some(who) = approver {
            let how = match link.is_embedded() {
                true if waiting.lasting.is_some() => {
                    format!("in a terminal of their own, with: gatewright approvals approve --lasting {}", waiting.id)
                }
                true => format!("in a terminal of their own, with: gatewright approvals approve {}", waiting.id),
                false => format!("at {}", waiting.url),
            };
            return Ok((
                self.deny(&format!("{message} The same call passes once it is approved. {who} must approve it, {how}")),
                false,
            ));
        }
        link.check_approver(&approval.id).await?;
        let reply = Reply::ask(self.host, &answer, approval.shown.as_ref(), asked.resource.as_ref());
        (asked.rules, asked.approval) = (answer.deciding().map(|rule| rule.name.clone()).collect(), Some(approval.id));
        asked.lasting = waiting.lasting.is_some();
        let oldest = self.session.update(|notes| {
            notes.asked.push(asked);
            (notes.asked.len() > MAX_ASKED).then(|| notes.asked.remove(0))
        })?;
        self.withdraw(oldest).await?;
        Ok((reply, true))
    }

    /// Ends the call whose result has come, and records the person's yes if they were asked about exactly that call and
    /// it ran. Gives its `call_id` and the files that it was to create.
    pub(super) async fn settle(
        &self,
        call: &Call<'_>,
        request: &Request,
    ) -> anyhow::Result<(Option<SmolStr>, Vec<PathBuf>)> {
        let version = call.version(request);
        let own_id = self.input.tool_use_id.as_deref().map(|id| format_smolstr!("{}{version}", prefix(id)));
        let is_own =
            |call_id: &SmolStr| own_id.as_ref().map_or(call_id.ends_with(version.as_str()), |own| own == call_id);
        let (running, asked) =
            self.session.update(|notes| match notes.running.iter().position(|running| is_own(&running.call_id)) {
                Some(at) => (Some(notes.running.remove(at)), None),
                None => (
                    None,
                    notes.asked.iter().rposition(|asked| is_own(&asked.call_id)).map(|at| notes.asked.remove(at)),
                ),
            })?;
        let Some(mut asked) = asked else {
            return Ok(running.map_or((own_id, Vec::new()), |running| (Some(running.call_id), running.creates)));
        };
        let settled = (Some(asked.call_id.clone()), std::mem::take(&mut asked.creates));
        if self.input.ran() && self.hook.link.can_approve() {
            let request = Request { call_id: settled.0.clone(), resource: asked.resource.take(), ..request.clone() };
            let waiting =
                asked.approval.take().map(|id| Waiting { id, digest: digest_of(&request), lasting: asked.lasting });
            self.hook.link.record_yes(request, &asked.rules, waiting).await?;
        }
        self.withdraw([asked]).await?;
        Ok(settled)
    }

    /// Closes the batch's calls that have had no result: they did not run.
    pub(super) async fn close_batch(&self) -> anyhow::Result<()> {
        let prefixes: Vec<String> =
            self.input.tool_calls.iter().map(|call| format!("{}/", prefix(&call.tool_use_id))).collect();
        let is_over = |call_id: &str| prefixes.iter().any(|prefix| call_id.starts_with(prefix));
        let (declined, refused): (Vec<_>, Vec<_>) = self.session.update(|notes| {
            let declined = notes.asked.extract_if(.., |asked| is_over(&asked.call_id)).collect();
            (declined, notes.running.extract_if(.., |running| is_over(&running.call_id)).collect())
        })?;
        self.withdraw(declined).await?;
        self.close(refused).await
    }

    /// The person has moved on, so what they have not approved no longer waits. A background agent's question or call
    /// may still be open, and is recorded in full when its result comes.
    pub(super) async fn withdraw_open_prompts(&self) -> anyhow::Result<()> {
        let (open, running): (Vec<_>, _) = self.session.update(|notes| {
            (
                notes.asked.iter_mut().filter_map(|asked| asked.approval.take()).collect(),
                std::mem::take(&mut notes.running),
            )
        })?;
        for approval in open {
            self.hook.link.withdraw(approval).await?;
        }
        // A background task's notice does not mean that the person has moved on, so it keeps the claim on the totals.
        if !self.input.prompt.as_ref().is_some_and(|prompt| prompt.starts_with('<')) {
            self.session.release_totals("");
        }
        self.close(running).await
    }

    async fn withdraw(&self, questions: impl IntoIterator<Item = OpenPrompt>) -> anyhow::Result<()> {
        for asked in Vec::from_iter(questions) {
            if let Some(approval) = asked.approval {
                self.hook.link.withdraw(approval).await?;
            }
            self.session.release_totals(&asked.call_id);
        }
        Ok(())
    }

    /// Reports running calls as finished. The hook sees each result before the model does, so this call cannot contain
    /// theirs; left outstanding, they would make the gate ask needlessly.
    async fn close_unread(&self) -> anyhow::Result<()> {
        let is_unread = |running: &&mut Running| {
            self.host != Host::Codex || running.started.elapsed().is_ok_and(|age| age < CODEX_MAX_UNSEEN)
        };
        let unread: Vec<Running> = self.session.update(|notes| {
            let take = |running: &mut Running| Running {
                call_id: running.call_id.clone(),
                tool: running.tool.take(),
                creates: Vec::new(),
                ..*running
            };
            notes.running.iter_mut().filter(is_unread).map(take).collect()
        })?;
        self.close(unread).await
    }

    /// Tells the gate that no result of these calls is to be waited for. One that comes all the same is recorded too.
    async fn close(&self, calls: impl IntoIterator<Item = Running>) -> anyhow::Result<()> {
        let empty = |call: Running| {
            let tool = call.tool.filter(|tool| self.hook.program.tool(tool).is_some())?;
            Some(Event::Result { tool, args: None, call_id: Some(call.call_id), content: "".into() })
        };
        self.report(calls.into_iter().filter_map(empty).collect::<Vec<_>>()).await
    }
}
