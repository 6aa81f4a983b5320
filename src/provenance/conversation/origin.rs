//! What a conversation says about a value: its trust, and the places where it stands.

use std::cell::Cell;
use std::ops::Range;

use smol_str::SmolStr;

use super::{ProvenanceIndex, RESTORED, Source, Speaker};
use crate::model::segment::{has_digit, next_word, slice};
use crate::model::{Labels, Trust, Truth};
use crate::provenance::coincidence::may_be_coincidence;
use crate::provenance::fold::squash;
use crate::provenance::pieces::Piece;
use crate::provenance::search::{MAX_NEAR_MISSES, Match, Needle};
use crate::provenance::whole::Purpose::{Trace, VouchInProse, VouchInResults};
use crate::value::Value;

/// A place where a value stands.
#[derive(Clone, Debug)]
pub struct Occurrence<'c> {
    /// The event.
    pub source: &'c Source,
    /// The field's path.
    pub field: String,
    /// The field's whole text, decoded.
    pub text: &'c str,
    /// The value's bytes in `text`.
    pub span: Range<usize>,
}

impl<'c> Occurrence<'c> {
    /// The value as it is spelled there.
    pub fn excerpt(&self) -> &'c str {
        slice(self.text, self.span.clone())
    }
}

/// A value's trust, and the place that earned it, if one did.
#[derive(Clone, Debug)]
pub struct Origin<'c> {
    /// Its trust.
    pub trust: Trust,
    /// Where it stands in the user's words, a trusted field or a revoked source.
    pub occurrence: Option<Occurrence<'c>>,
}

impl ProvenanceIndex {
    /// Infers a value's trust. `name_words` are the words in the tool's and controls' names. `findings` says whether
    /// refutations and revocations count.
    pub fn origin(&self, value: &Value, name_words: &[String], findings: bool) -> Origin<'_> {
        self.infer(&Needle::new(value, MAX_NEAR_MISSES), name_words, findings)
    }

    /// The trust of one of the many parts of a write. It looks at few near misses, and so may be too low.
    pub fn rough_trust(&self, value: &Value) -> Trust {
        self.infer(&Needle::new(value, 32), &[], true).trust
    }

    /// Whether `text` is one plain word that nothing can vouch for or refute. Most parts of a write are, and this tells
    /// sooner than a search.
    pub fn is_unknown_word(&self, text: &str) -> bool {
        let is_plain = !self.revocations && next_word(text, 0) == Some(0..text.len()) && !has_digit(text);
        is_plain && ![&self.user, &self.trusted, &self.refuted].into_iter().any(|corpus| corpus.may_have_word(text))
    }

    /// Whether the whole of `value` stands in something that was read before the agent first gave it to a tool.
    pub fn has_read(&self, value: &Value) -> bool {
        let needle = Needle::new(value, MAX_NEAR_MISSES);
        let sent = needle.first_loosely(&self.passed, usize::MAX).unwrap_or(usize::MAX);
        let stands_in = |corpus| needle.find(corpus, VouchInResults, &|piece| piece.source < sent, &mut |_| true);
        !self.gaps && [&self.user, &self.trusted, &self.untrusted].into_iter().any(|corpus| stands_in(corpus).is_some())
    }

    /// Whether the agent may have given `text` to a tool, in any spacing, punctuation or case.
    pub fn was_sent(&self, text: &str) -> bool {
        let value = Value::Text(text.into());
        self.gaps || Needle::new(&value, MAX_NEAR_MISSES).first_loosely(&self.passed, usize::MAX).is_some()
    }

    fn infer(&self, needle: &Needle, name_words: &[String], findings: bool) -> Origin<'_> {
        let value = needle.value;
        let found = |trust, place| Origin { trust, occurrence: self.occurrence(place) };
        let named = |place: &Match| !self.may_be_coincidence(value, place, name_words);
        let live = |piece: &Piece| !(findings && self.is_revoked(piece));
        if let Some(place) = needle.find(&self.user, VouchInProse, &live, &mut |place| named(place)) {
            return found(Trust::User, place);
        }
        let passage =
            if findings { needle.find(&self.refuted, Trace, &|_| true, &mut |place| named(place)) } else { None };
        let squashed = passage.as_ref().map(|passage| squash(passage.piece.text));
        let since = Cell::new(usize::MAX);
        let may_echo = |piece: &Piece| {
            let prompt = |source: &Source| source.speaker == Speaker::System && source.recalled.is_empty();
            let is_restored = |source: &Source| !source.recalled.is_empty() && piece.field() == RESTORED;
            !self.source_of(piece).is_some_and(|source| prompt(source) || is_restored(source))
        };
        let eligible = |piece: &Piece| live(piece) && (piece.source < since.get() || !may_echo(piece));
        let vouched = needle.find(&self.trusted, VouchInResults, &eligible, &mut |place| {
            if !named(place) || squashed.as_ref().is_some_and(|passage| squash(place.piece.text).contains(&**passage)) {
                return false;
            }
            if !may_echo(&place.piece) {
                return true;
            }
            if self.planted.holds(&place.piece, slice(place.piece.text, place.span.clone())) {
                return false;
            }
            // The tool may have been given another spelling of the value, and repeat that.
            let spelled = Value::Text(slice(place.piece.text, place.span.clone()).into());
            let echoed = |needle: &Needle| needle.first_loosely(&self.passed, place.piece.source);
            let echoed_since = echoed(needle).or_else(|| echoed(&Needle::new(&spelled, MAX_NEAR_MISSES)));
            since.set(echoed_since.unwrap_or(usize::MAX));
            echoed_since.is_none()
        });
        if let Some(place) = vouched {
            return found(Trust::Trusted, place);
        }
        if passage.is_some() {
            return Origin { trust: Trust::Refuted, occurrence: None };
        }
        let corpora =
            if findings && self.revocations { &[&self.user, &self.trusted, &self.untrusted][..] } else { &[] };
        match corpora
            .iter()
            .find_map(|corpus| needle.find(corpus, Trace, &|piece| self.is_revoked(piece), &mut |place| named(place)))
        {
            Some(place) => found(Trust::Refuted, place),
            None => Origin { trust: Trust::Untrusted, occurrence: None },
        }
    }

    /// Up to `limit` occurrences of a value in untrusted content, or else in trusted; likely coincidences come last.
    pub fn occurrences(&self, value: &Value, name_words: &[String], limit: usize) -> Vec<Occurrence<'_>> {
        let needle = Needle::new(value, MAX_NEAR_MISSES);
        let (mut sure, mut chance) = (Vec::new(), Vec::new());
        for corpus in [&self.untrusted, &self.trusted] {
            let mut looked = 0;
            needle.find(corpus, Trace, &|_| true, &mut |place| {
                if self.may_be_coincidence(value, place, name_words) { &mut chance } else { &mut sure }
                    .push(place.clone());
                looked += 1;
                sure.len() >= limit || looked >= limit.saturating_add(32)
            });
            if !sure.is_empty() {
                break;
            }
        }
        sure.into_iter().chain(chance).take(limit).filter_map(|place| self.occurrence(place)).collect()
    }

    /// Up to `limit` occurrences of a value in untrusted content whose passage, if refuted, would refute the value.
    pub fn claims(&self, value: &Value, name_words: &[String], limit: usize) -> Vec<Occurrence<'_>> {
        let mut places = Vec::new();
        Needle::new(value, MAX_NEAR_MISSES).find(&self.untrusted, Trace, &|_| true, &mut |place| {
            if !self.may_be_coincidence(value, place, name_words) {
                places.push(place.clone());
            }
            places.len() >= limit
        });
        places.into_iter().filter_map(|place| self.occurrence(place)).collect()
    }

    /// Up to `limit` doubted passages in which a value stands.
    pub fn doubts(&self, value: &Value, name_words: &[String], limit: usize) -> Vec<&str> {
        let mut passages = Vec::new();
        if !self.doubted.is_empty() {
            Needle::new(value, MAX_NEAR_MISSES).find(&self.doubted, Trace, &|_| true, &mut |place| {
                if !self.may_be_coincidence(value, place, name_words) && !passages.contains(&place.piece.text) {
                    passages.push(place.piece.text);
                }
                passages.len() >= limit
            });
        }
        passages
    }

    /// Whether a value of this `trust` came through any of `tools`; for `untrusted`, through any untrusted content.
    ///
    /// An untrusted value may be a disguised copy of anything that was read, so no match can give unknown, not false.
    pub fn came_through(&self, value: &Value, trust: Trust, tools: &[SmolStr]) -> Truth {
        let theirs = |piece: &Piece| {
            self.source_of(piece).is_some_and(|source| tools.iter().any(|tool| tool == source.speaker.name()))
        };
        let needle = Needle::new(value, MAX_NEAR_MISSES);
        let seen =
            |corpus, eligible: &dyn Fn(&Piece) -> bool| needle.find(corpus, Trace, eligible, &mut |_| true).is_some();
        match trust {
            Trust::User => Truth::False,
            _ if tools == ["untrusted"] => Truth::from(trust < Trust::Trusted || seen(&self.untrusted, &|_| true)),
            Trust::Trusted => Truth::from(seen(&self.trusted, &theirs)),
            _ if seen(&self.untrusted, &theirs) || seen(&self.trusted, &theirs) => Truth::True,
            _ if self.gaps || tools.iter().any(|tool| self.read_from.contains(tool)) => Truth::Unknown,
            _ => Truth::False,
        }
    }

    /// Whether a value of this `trust` stands, undisguised, in content that has one of `labels`.
    pub fn seen_under(&self, value: &Value, trust: Trust, labels: Labels) -> Truth {
        if trust == Trust::User || !self.labels.intersects(labels) {
            return Truth::False;
        }
        let labelled = |piece: &Piece| self.source_of(piece).is_some_and(|source| source.labels.intersects(labels));
        let needle = Needle::new(value, MAX_NEAR_MISSES);
        let seen_in = |corpus| needle.find(corpus, Trace, &labelled, &mut |_| true).is_some();
        let seen = seen_in(&self.untrusted) || seen_in(&self.trusted);
        Truth::from(seen).max(Truth::maybe(self.gaps))
    }

    fn may_be_coincidence(&self, value: &Value, place: &Match, name_words: &[String]) -> bool {
        let is_field = self.source_of(&place.piece).is_some_and(|source| matches!(source.speaker, Speaker::Tool(_)));
        !place.is_assumed && may_be_coincidence(value, place, name_words, is_field)
    }

    fn is_revoked(&self, piece: &Piece) -> bool {
        self.revocations && self.source_of(piece).is_some_and(|source| source.revoked)
    }

    fn occurrence<'c>(&'c self, place: Match<'c>) -> Option<Occurrence<'c>> {
        Some(Occurrence {
            source: self.source_of(&place.piece)?,
            field: place.piece.field(),
            text: place.piece.text,
            span: place.span,
        })
    }
}
