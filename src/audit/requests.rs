//! Every request for approval in the record, with how it was answered.

use foldhash::HashMap;
use smol_str::SmolStr;

use super::{Record, each_entry};
use crate::engine::{DecisionBody, Entry, RememberedApproval, Status};
use crate::gate::GateError;
use crate::model::{Json, Verdict};
use crate::store::{Kind, StoreError};

/// Arguments of more bytes are not kept.
const MAX_ARGS: usize = 16 << 10;

/// A call that asked a person.
#[derive(Clone, Debug)]
pub struct PastRequest {
    /// The sequence number of the decision that opened the request.
    pub entry: i64,
    /// When that was, in milliseconds since 1970.
    pub time: i64,
    /// What was decided.
    pub body: DecisionBody,
    /// The arguments, unless they are large or have been pruned.
    pub args: Option<Json>,
    /// `Approved`, `Rejected`, or else how it was left.
    pub status: Status,
    /// What its approval remembered.
    pub remembered: Vec<RememberedApproval>,
}

impl Record {
    /// The requests, oldest first.
    pub fn requests(&mut self) -> Result<Vec<PastRequest>, GateError> {
        let (mut requests, mut places) = (Vec::<PastRequest>::new(), HashMap::<SmolStr, usize>::default());
        let head = self.db.head()?.seq;
        each_entry(self.db.as_mut(), 0, head, |_, row| {
            let is_wanted =
                row.kind == Kind::Approval || (row.kind == Kind::Decision && row.body.contains(r#""approval":"#));
            match if is_wanted { row.decode()? } else { None } {
                Some(Entry::Decision(body, content)) if body.verdict == Verdict::Confirm => {
                    let Some(id) = body.approval.clone().filter(|id| !places.contains_key(id)) else { return Ok(()) };
                    places.insert(id, requests.len());
                    let args = content.map(|content| std::sync::Arc::unwrap_or_clone(content.args));
                    let (args, remembered) = (args.filter(|args| args.text_bytes() <= MAX_ARGS), Vec::new());
                    requests.push(PastRequest {
                        entry: row.seq,
                        time: row.time,
                        body: *body,
                        args,
                        status: Status::Pending,
                        remembered,
                    });
                }
                Some(Entry::Approval(body)) => {
                    if let Some(request) = places.get(&body.id).and_then(|place| requests.get_mut(*place)) {
                        (request.status, request.remembered) = (body.status, body.remember);
                    }
                }
                _ => {}
            }
            Ok::<_, StoreError>(())
        })?;
        Ok(requests)
    }
}
