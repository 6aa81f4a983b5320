//! Checks approvers' signatures in the record, and that no call which needed one was permitted without it.

use foldhash::{HashMap, HashSet};
use smol_str::{SmolStr, StrExt};

use super::past::compile_recorded;
use crate::approval::SignedBody;
use crate::auth::{Enrolled, Passkey, PasskeyOrder, approval_challenge};
use crate::engine::{DecisionBody, Status};
use crate::model::{Verdict, from_json};
use crate::store::{EntryRow, Kind};

/// Follows the record in order. It keeps only what concerns passkeys.
#[derive(Default)]
pub(super) struct PasskeyCheck {
    /// Whether the record's start is missing, and with it earlier passkeys and requests.
    pub is_partial: bool,
    /// The only passkeys that are believed, if the auditor has brought a list.
    pub known: Option<HashSet<Enrolled>>,
    /// How many signatures were good.
    pub signatures: i64,
    /// Each approver's enrolled passkeys, by tenant and login.
    held: HashMap<(SmolStr, SmolStr), Vec<Passkey>>,
    /// By the policy's hash, how many people must sign for each rule that needs passkeys.
    rules: HashMap<String, HashMap<SmolStr, usize>>,
    requests: HashMap<SmolStr, Request>,
}

/// A request that needs signatures.
struct Request {
    digest: String,
    needed: usize,
    signers: HashSet<SmolStr>,
    /// Whether every signature was for a lasting approval.
    lasting: bool,
    used: bool,
}

impl PasskeyCheck {
    /// Takes the next entry, and says what is wrong with it.
    pub fn push(&mut self, entry: &EntryRow) -> Result<(), String> {
        let (body, unreadable) = (entry.body.as_bytes(), |_| "its body cannot be read".to_owned());
        match entry.kind {
            Kind::Policy => {
                let content = entry.content.as_ref().filter(|content| content.contains("passkey"));
                for program in content.and_then(|content| compile_recorded(content).ok()).iter() {
                    let rules = program.rules.iter().filter(|rule| rule.approver.passkey);
                    let counts = rules.map(|rule| (rule.name.clone(), rule.approver.count as usize));
                    self.rules.insert(program.hash.clone(), counts.collect());
                }
                Ok(())
            }
            Kind::Operation => from_json(body).map_or(Ok(()), |order| self.order(&entry.tenant, order)),
            Kind::Decision if !self.rules.is_empty() => self.decision(from_json(body).map_err(unreadable)?),
            Kind::Approval => self.approval(&entry.tenant, from_json(body).map_err(unreadable)?),
            _ => Ok(()),
        }
    }

    fn order(&mut self, tenant: &SmolStr, order: PasskeyOrder) -> Result<(), String> {
        match order {
            PasskeyOrder::RemovePasskeys { name } => _ = self.held.remove(&(tenant.clone(), name)),
            PasskeyOrder::AddPasskey { name, passkey, voucher } => {
                let held = self.held.entry((tenant.clone(), name.clone())).or_default();
                let checked = passkey.check_voucher((tenant, &name), held, voucher.as_ref());
                checked.or_else(
                    |why| if self.is_partial { Ok(()) } else { Err(format!("it adds a passkey, but {why}")) },
                )?;
                held.push(passkey);
            }
        }
        Ok(())
    }

    fn decision(&mut self, body: DecisionBody) -> Result<(), String> {
        let counts = self.rules.get(&body.policy);
        let Some(&needed) = body.rules.iter().filter_map(|rule| counts?.get(rule)).max() else { return Ok(()) };
        match (body.verdict, body.approval) {
            (Verdict::Confirm, Some(id)) => {
                let new =
                    Request { digest: body.digest, needed, signers: HashSet::default(), lasting: true, used: false };
                self.requests.entry(id).or_insert(new);
                Ok(())
            }
            (Verdict::Allow, id) if body.repeats.is_none() => {
                let covers = |request: &mut Request| {
                    request.digest == body.digest
                        && request.signers.len() >= needed
                        && !std::mem::replace(&mut request.used, true)
                };
                let is_signed = id.and_then(|id| self.requests.get_mut(&id)).map_or(self.is_partial, covers);
                is_signed
                    .then_some(())
                    .ok_or_else(|| "it permits a call without the passkey signature that its rule needs".into())
            }
            _ => Ok(()),
        }
    }

    fn approval(&mut self, tenant: &SmolStr, SignedBody { body, passkey }: SignedBody) -> Result<(), String> {
        let mut request = self.requests.get_mut(&body.id);
        if let Some(signed) = passkey {
            let name = body.approver.unwrap_or_default().to_lowercase_smolstr();
            let challenge = approval_challenge(&body.id, &body.digest, signed.lasting);
            signed
                .key
                .verify(&signed.assertion, &challenge)
                .map_err(|why| format!("its passkey signature is not valid: {why}"))?;
            let is_held = self.held.get(&(tenant.clone(), name.clone())).is_some_and(|held| held.contains(&signed.key));
            let enrolled = Enrolled { tenant: tenant.clone(), name, fingerprint: signed.key.fingerprint() };
            if !(is_held || self.is_partial) || self.known.as_ref().is_some_and(|known| !known.contains(&enrolled)) {
                return Err(format!(
                    "it is signed by the passkey {}, which is not known to be {}'s",
                    enrolled.fingerprint, enrolled.name
                ));
            }
            self.signatures += 1;
            if let Some(request) =
                request.as_mut().filter(|request| request.digest == body.digest && body.status != Status::Rejected)
            {
                request.signers.insert(enrolled.name);
                request.lasting &= signed.lasting;
            }
        }
        let lacks = |request: &mut Request| {
            request.signers.len() < request.needed || !(request.lasting || body.lasting.is_empty())
        };
        if body.status == Status::Approved && request.is_some_and(lacks) {
            return Err("it approves a request without the passkey signature that its rule needs".into());
        }
        Ok(())
    }
}
