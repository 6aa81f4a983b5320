//! The one place that decides what a screen withholds.
//!
//! Text is secret if the policy labelled it so, or if it stands under the name of a credential. An agent that has read a
//! secret can disguise it, so the free text that it writes from then on is withheld too.

use std::borrow::Cow;
use std::rc::Rc;

use smol_str::SmolStr;

use super::Review;
use super::spelling::squash;
use crate::audit::{WITHHELD, each_credential, names_credential, without_credentials};
use crate::engine::{DecisionBody, EventBody};
use crate::engine::{SECRET, Status};
use crate::gate::GateError;
use crate::lang::{BUILT_IN_RULES, Control};
use crate::model::{Json, Labels, from_json};
use crate::provenance::ProvenanceIndex;
use crate::store::{EntryRow, Kind};

/// Shorter text is not treated as a part of a secret or as a credential: it would match by chance.
const MIN_PART: usize = 4;
/// The latest calls of a conversation are searched for credentials, up to this many calls and credentials.
const MAX_CALLS: usize = 2000;
const MAX_CREDENTIALS: usize = 100;

/// Why a call is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It waits for approval. The approver sees all of it but the secrets themselves.
    Deciding,
    /// No approval depends on seeing the call, so whatever could hold a secret is withheld.
    LookingBack,
}

impl Purpose {
    /// The purpose of looking at a request with this status.
    pub fn of(status: Status) -> Purpose {
        if status == Status::Pending { Purpose::Deciding } else { Purpose::LookingBack }
    }
}

/// How much of what an agent wrote could be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Nothing: the agent had no secret in view.
    None,
    /// Free text, and the part of a URL after its host. Other controls are compared with the secrets.
    FreeText,
    /// Anything: the agent had a secret in view that the record does not hold, so there is nothing to compare with.
    Everything,
}

/// The secrets that a conversation and its ancestors have read.
#[derive(Default)]
pub struct Secrets {
    /// The sequence number of the first entry that brought a secret into view.
    since: Option<i64>,
    /// Finds copies of the secrets as the gate does, in common encodings too.
    copies: ProvenanceIndex,
    /// The secrets' letters and digits, to recognise a fragment of a secret.
    squashed: String,
    /// Whether a secret has been pruned, so that its copies cannot be found.
    incomplete: bool,
}

impl Secrets {
    /// How much of what the agent wrote at the entry `seq` could be a secret.
    pub fn exposure_at(&self, seq: i64) -> Exposure {
        match self.since {
            Some(since) if since <= seq && self.incomplete => Exposure::Everything,
            Some(since) if since <= seq => Exposure::FreeText,
            _ => Exposure::None,
        }
    }

    fn is_in(&self, text: &str) -> bool {
        self.since.is_some() && !self.copies.carried(text, Labels::ALL).is_empty()
    }

    /// Whether `text` holds a secret, or is a part of one.
    fn overlaps(&self, text: &str) -> bool {
        let is_part = || Some(squash(text)).is_some_and(|part| part.len() >= MIN_PART && self.squashed.contains(&part));
        self.is_in(text) || (self.since.is_some() && is_part())
    }

    /// `text` less each word that holds a secret, or each line if that is not enough, or else all of it.
    fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !self.is_in(text) {
            return text.into();
        }
        let replace = |text: &str, separator: fn(char) -> bool| -> String {
            let piece = |piece: &str| {
                let bare = piece.trim_end();
                if self.is_in(bare) { piece.replacen(bare, &self.site_only(bare), 1) } else { piece.to_owned() }
            };
            text.split_inclusive(separator).map(piece).collect()
        };
        let rest = replace(&replace(text, char::is_whitespace), |c| c == '\n');
        if self.is_in(&rest) { WITHHELD.into() } else { rest.into() }
    }

    /// The replacement for a withheld `text`. A URL keeps its scheme and host, unless they hold a secret.
    fn site_only(&self, text: &str) -> String {
        let site = url::Url::parse(text).ok().and_then(|url| Some(format!("{}://{}", url.scheme(), url.host_str()?)));
        site.filter(|site| !self.is_in(site)).map_or(WITHHELD.into(), |site| format!("{site}/{WITHHELD}"))
    }
}

/// Withholds the secrets in what one agent wrote or read at one moment.
pub struct Screen<'r> {
    review: &'r Review,
    secrets: Rc<Secrets>,
    exposure: Exposure,
    purpose: Purpose,
    /// What calls gave as credentials. The user may have typed one, and a result may repeat it.
    credentials: Rc<Vec<String>>,
}

fn add_credentials(args: &Json, found: &mut Vec<String>) {
    each_credential(args, &mut |text| {
        if text.len() >= MIN_PART && found.len() < MAX_CREDENTIALS && !found.iter().any(|known| known == text) {
            found.push(text.to_owned());
        }
    });
}

impl Screen<'_> {
    /// The same screen, which also withholds each copy of a credential in `args`.
    pub fn knowing(mut self, args: &Json) -> Self {
        add_credentials(args, Rc::make_mut(&mut self.credentials));
        self
    }

    /// `text` less its secrets and its credentials.
    fn cleaned(&self, text: &str) -> Cow<'static, str> {
        let text = without_credentials(&self.secrets.redact(text)).into_owned();
        self.credentials.iter().fold(text, |text, credential| text.replace(credential, WITHHELD)).into()
    }

    /// A call's arguments. `controls` are its tool's.
    pub fn arguments(&self, args: &Json, controls: &[Control]) -> Json {
        if self.review.revealed.get() { args.clone() } else { self.node(args, "", controls) }
    }

    /// One value of the control `name`.
    pub fn control(&self, name: &str, value: &str, controls: &[Control]) -> String {
        let control = controls.iter().find(|control| control.name == name);
        self.noted(value, self.written(value, name, true, control))
    }

    /// A field of what the agent read, or a passage from one. `labelled` says whether it is itself a secret.
    pub fn read(&self, path: &str, text: &str, labelled: bool) -> String {
        let shown = match self.purpose {
            _ if labelled || self.exposure == Exposure::Everything && self.purpose == Purpose::LookingBack => {
                WITHHELD.into()
            }
            _ if names_credential(path.rsplit('.').next().unwrap_or(path)) => WITHHELD.into(),
            Purpose::Deciding => self.secrets.redact(text),
            Purpose::LookingBack => self.cleaned(text),
        };
        self.noted(text, shown)
    }

    /// Text that an agent wrote, such as a summary or a sub-agent's task, or that quotes a call.
    pub fn prose(&self, text: &str) -> String {
        self.noted(text, self.written(text, "", false, None))
    }

    /// A passage that may be a part of a secret.
    pub fn passage(&self, text: &str) -> String {
        self.read("", text, self.secrets.overlaps(text))
    }

    fn noted(&self, text: &str, shown: Cow<str>) -> String {
        if self.review.revealed.get() {
            return text.to_owned();
        }
        if shown != text {
            self.review.withheld.set(true);
        }
        shown.into_owned()
    }

    /// `path` is the names that lead to `json`, as a control spells them.
    fn node(&self, json: &Json, path: &str, controls: &[Control]) -> Json {
        match json {
            Json::Null | Json::Bool(_) => json.clone(),
            Json::Array(items) => Json::Array(items.iter().map(|item| self.node(item, path, controls)).collect()),
            Json::Object(fields) => {
                let field = |(name, value): &(SmolStr, Json)| {
                    let below = if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
                    (self.noted(name, self.secrets.redact(name)).into(), self.node(value, &below, controls))
                };
                Json::Object(fields.iter().map(field).collect())
            }
            _ => {
                let text = json.as_str().map_or_else(|| Cow::Owned(json.to_string()), Cow::Borrowed);
                let control = controls.iter().find(|control| control.name == path);
                let shown =
                    self.noted(&text, self.written(&text, path, control.is_some() || json.as_str().is_none(), control));
                if shown == text { json.clone() } else { shown.into() }
            }
        }
    }

    /// One value that the agent wrote. `is_value` tells a control or a number from free text.
    fn written<'t>(&self, text: &'t str, path: &str, is_value: bool, control: Option<&Control>) -> Cow<'t, str> {
        let url = url::Url::parse(text).ok().filter(|url| url.has_host() && !text.contains(' '));
        if self.purpose == Purpose::Deciding {
            // Always show a destination that is not a URL: nobody can approve a call without seeing where it goes.
            let is_destination = url.is_none() && control.is_some_and(|control| control.destination);
            return if is_destination { text.into() } else { self.secrets.redact(text) };
        }
        let is_bare_site = |url: &url::Url| url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
        match self.exposure {
            _ if text.is_empty() => text.into(),
            _ if names_credential(path.rsplit('.').next().unwrap_or(path)) => WITHHELD.into(),
            Exposure::Everything => WITHHELD.into(),
            Exposure::FreeText if !is_value => WITHHELD.into(),
            Exposure::FreeText if url.as_ref().is_some_and(|url| !is_bare_site(url)) => {
                self.secrets.site_only(text).into()
            }
            _ if is_value && self.secrets.overlaps(text) => self.secrets.site_only(text).into(),
            _ => self.cleaned(text),
        }
    }
}

pub fn is_secret(labels: &[SmolStr]) -> bool {
    labels.iter().any(|label| label == SECRET)
}

impl Review {
    /// The screen for an entry that is no decision.
    pub(super) fn screen(&self, entry: &EntryRow, purpose: Purpose) -> Result<Screen<'_>, GateError> {
        let credentials = match &entry.conversation {
            Some(id) if purpose == Purpose::LookingBack => self.credentials_of(id)?,
            _ => Rc::default(),
        };
        Ok(Screen { credentials, ..self.screen_of_secrets(entry, purpose)? })
    }

    fn screen_of_secrets(&self, entry: &EntryRow, purpose: Purpose) -> Result<Screen<'_>, GateError> {
        let secrets = self.secrets_of(entry.conversation.as_ref())?;
        Ok(Screen {
            review: self,
            exposure: secrets.exposure_at(entry.seq),
            secrets,
            purpose,
            credentials: Rc::default(),
        })
    }

    /// The screen for a decision, whose body also says what the host knew to be in view.
    pub(super) fn call_screen(
        &self,
        entry: &EntryRow,
        body: &DecisionBody,
        purpose: Purpose,
    ) -> Result<Screen<'_>, GateError> {
        if !is_secret(&body.labels) {
            return Ok(Screen {
                review: self,
                secrets: Rc::default(),
                exposure: Exposure::None,
                purpose,
                credentials: Rc::default(),
            });
        }
        let screen = self.screen_of_secrets(entry, purpose)?;
        // A call refused before its rules are read is recorded with every label, so its `secret` label proves nothing.
        let unread = body.rules.iter().all(|rule| BUILT_IN_RULES.contains(&rule.as_str()));
        let exposure = match body.context.as_ref().and_then(|context| context.labels.as_deref()) {
            Some(labels) if is_secret(labels) => Exposure::Everything,
            labels
                if screen.exposure != Exposure::None
                    || unread && (labels.is_some() || entry.conversation.is_some()) =>
            {
                screen.exposure
            }
            _ => Exposure::FreeText,
        };
        Ok(Screen { exposure, ..screen })
    }

    /// Makes each of `conversations` withhold the secrets that any of them has read, since they are shown together.
    pub(super) fn share_secrets(&self, conversations: &[SmolStr]) -> Result<(), GateError> {
        let secrets = Rc::new(self.secrets_in(conversations.to_vec())?);
        self.secrets.borrow_mut().extend(conversations.iter().map(|id| (id.clone(), secrets.clone())));
        let credentials = Rc::new(self.credentials_in(conversations.to_vec())?);
        self.credentials.borrow_mut().extend(conversations.iter().map(|id| (id.clone(), credentials.clone())));
        Ok(())
    }

    fn credentials_of(&self, id: &SmolStr) -> Result<Rc<Vec<String>>, GateError> {
        if let Some(credentials) = self.credentials.borrow().get(id) {
            return Ok(credentials.clone());
        }
        let credentials = Rc::new(self.credentials_in(self.opening(id)?.lineage.clone())?);
        self.credentials.borrow_mut().insert(id.clone(), credentials.clone());
        Ok(credentials)
    }

    fn credentials_in(&self, conversations: Vec<SmolStr>) -> Result<Vec<String>, GateError> {
        let outlines = self.read(move |db| db.outlines(&conversations))?;
        let calls = outlines.iter().rev().filter(|outline| outline.kind == Kind::Decision).take(MAX_CALLS);
        let mut found = Vec::new();
        self.each_entry(&calls.map(|outline| outline.seq).collect::<Vec<_>>(), |entry| {
            super::index::arguments(&entry)?.iter().for_each(|args| add_credentials(args, &mut found));
            Ok(())
        })?;
        Ok(found)
    }

    fn secrets_of(&self, conversation: Option<&SmolStr>) -> Result<Rc<Secrets>, GateError> {
        let Some(id) = conversation else { return Ok(Rc::default()) };
        if let Some(secrets) = self.secrets.borrow().get(id) {
            return Ok(secrets.clone());
        }
        let secrets = Rc::new(self.secrets_in(self.opening(id)?.lineage.clone())?);
        self.secrets.borrow_mut().insert(id.clone(), secrets.clone());
        Ok(secrets)
    }

    fn secrets_in(&self, conversations: Vec<SmolStr>) -> Result<Secrets, GateError> {
        let outlines = self.read(move |db| db.outlines(&conversations))?;
        let labelled = outlines.iter().filter(|outline| outline.kind == Kind::Event && outline.names_secret);
        let mut secrets = Secrets::default();
        self.each_entry(&labelled.map(|outline| outline.seq).collect::<Vec<_>>(), |entry| {
            let body: EventBody = from_json(entry.body.as_bytes())?;
            if !is_secret(&body.labels) {
                return Ok(());
            }
            secrets.since.get_or_insert(entry.seq);
            let Some(event) = self.event(&entry, &body)? else {
                secrets.incomplete = true;
                return Ok(());
            };
            for field in event.fields.iter().filter(|field| field.secret) {
                secrets.copies.add_labelled(&field.text, Labels::only(0));
                secrets.squashed.extend([squash(&field.text).as_str(), " "]);
            }
            Ok(())
        })?;
        Ok(secrets)
    }
}
