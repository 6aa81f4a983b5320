//! Verdicts over time, and the rules that ask most.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Review;
use super::search::{MAX_UNINDEXED, pieces};
use crate::engine::Status;
use crate::engine::{DecisionBody, Reason};
use crate::gate::GateError;
use crate::model::Verdict;
use crate::store::{Freeze, SeqRange};

const HOUR: i64 = 3_600_000;
const MAX_RULES: usize = 20;

/// Counts by the start of their hour. Stored in the index.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tallies(BTreeMap<i64, Hour>);

#[derive(Debug, Default, Serialize, Deserialize)]
struct Hour {
    verdicts: Verdicts,
    rules: BTreeMap<SmolStr, RuleCounts>,
}

/// How many decisions had each verdict.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Allowed.
    pub allow: u64,
    /// Sent to a person.
    pub confirm: u64,
    /// Denied.
    pub deny: u64,
    /// Those among all three that were not enforced.
    pub observed: u64,
}

/// What came of one rule's requests. An answer counts in the hour of its request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RuleCounts {
    /// The requests that it opened.
    pub asked: u64,
    /// How often it would have asked, had the gate not only been observing.
    pub observed: u64,
    /// Those that were approved.
    pub approved: u64,
    /// Those that were rejected.
    pub rejected: u64,
    /// The seconds that each answer took.
    waits: Vec<i64>,
}

impl Verdicts {
    /// All three verdicts together.
    pub fn total(&self) -> u64 {
        self.allow + self.confirm + self.deny
    }

    fn add(&mut self, other: &Verdicts) {
        self.allow += other.allow;
        self.confirm += other.confirm;
        self.deny += other.deny;
        self.observed += other.observed;
    }
}

impl RuleCounts {
    /// The median of the seconds that people took to answer.
    pub fn median_wait(&self) -> Option<i64> {
        let (mut waits, middle) = (self.waits.clone(), self.waits.len().checked_sub(1)? / 2);
        Some(*waits.select_nth_unstable(middle).1)
    }

    fn add(&mut self, other: &RuleCounts) {
        self.asked += other.asked;
        self.observed += other.observed;
        self.approved += other.approved;
        self.rejected += other.rejected;
        self.waits.extend(&other.waits);
    }
}

impl Tallies {
    fn hour(&mut self, time: i64) -> &mut Hour {
        self.0.entry(time - time.rem_euclid(HOUR)).or_default()
    }

    pub fn last_hour(&self) -> i64 {
        self.0.last_key_value().map_or(0, |(hour, _)| *hour)
    }

    pub fn decided(&mut self, time: i64, body: &DecisionBody) {
        let Hour { verdicts, rules } = self.hour(time);
        *match body.verdict {
            Verdict::Allow => &mut verdicts.allow,
            Verdict::Confirm => &mut verdicts.confirm,
            Verdict::Deny => &mut verdicts.deny,
        } += 1;
        verdicts.observed += u64::from(body.observed);
        if body.observed && body.verdict == Verdict::Confirm {
            body.rules.iter().for_each(|name| rules.entry(name.clone()).or_default().observed += 1);
        }
    }

    pub fn asked(&mut self, time: i64, rules: &[Reason]) {
        rules.iter().for_each(|rule| self.hour(time).rules.entry(rule.name.clone()).or_default().asked += 1);
    }

    pub fn settled(&mut self, asked_at: i64, rules: &[Reason], status: Status, wait: i64) {
        for rule in rules.iter().filter(|_| matches!(status, Status::Approved | Status::Rejected)) {
            let counts = self.hour(asked_at).rules.entry(rule.name.clone()).or_default();
            *if status == Status::Approved { &mut counts.approved } else { &mut counts.rejected } += 1;
            counts.waits.push(wait.max(0) / 1000);
        }
    }

    pub fn merge(&mut self, other: &Tallies) {
        for (start, Hour { verdicts, rules }) in &other.0 {
            let hour = self.hour(*start);
            hour.verdicts.add(verdicts);
            rules.iter().for_each(|(name, counts)| hour.rules.entry(name.clone()).or_default().add(counts));
        }
    }
}

/// How far an overview looks back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    /// 24 bars of an hour.
    Day,
    /// 28 bars of six hours.
    #[default]
    Week,
    /// 30 bars of a day.
    Month,
    /// 52 bars of a week.
    Year,
}

impl Period {
    /// How many bars it has, and the milliseconds in each.
    pub fn bars(self) -> (i64, i64) {
        match self {
            Period::Day => (24, HOUR),
            Period::Week => (28, 6 * HOUR),
            Period::Month => (30, 24 * HOUR),
            Period::Year => (52, 7 * 24 * HOUR),
        }
    }
}

/// What the gate has been doing.
#[derive(Debug)]
pub struct Overview {
    /// When the period starts, in milliseconds since 1970.
    pub from: i64,
    /// The start of each bar and its verdicts, oldest first.
    pub bars: Vec<(i64, Verdicts)>,
    /// The verdicts of the whole period.
    pub verdicts: Verdicts,
    /// The rules that asked most, with their counts.
    pub rules: Vec<(SmolStr, RuleCounts)>,
    /// The freezes in force.
    pub freezes: Vec<Freeze>,
    /// How many entries are left out, because they are not indexed yet.
    pub uncounted: i64,
}

impl Review {
    /// The overview of the `period` that ends with this hour.
    pub fn overview(&self, period: Period) -> Result<Overview, GateError> {
        let ((count, width), now) = (period.bars(), self.gate.now());
        let from = now - now.rem_euclid(HOUR) + HOUR - count * width;
        let (tallies, uncounted) = self.tallies(from)?;
        let mut bars: Vec<_> = (0..count).map(|bar| (from + bar * width, Verdicts::default())).collect();
        let (mut verdicts, mut rules) = (Verdicts::default(), BTreeMap::<SmolStr, RuleCounts>::new());
        for (start, hour) in tallies.0.range(from..) {
            let Some((_, bar)) = bars.get_mut(((start - from) / width).min(count - 1) as usize) else { continue };
            bar.add(&hour.verdicts);
            verdicts.add(&hour.verdicts);
            hour.rules.iter().for_each(|(name, counts)| rules.entry(name.clone()).or_default().add(counts));
        }
        // An observed decision also names the `allow` rules that matched, so keep only the rules that ask.
        let asks =
            |name: &str| self.program.rules.iter().any(|rule| rule.name == name && rule.effect == Verdict::Confirm);
        let mut rules: Vec<_> = rules.into_iter().filter(|(name, counts)| counts.asked > 0 || asks(name)).collect();
        rules.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.asked + counts.observed));
        rules.truncate(MAX_RULES);
        let mut freezes = self.read(|db| db.freezes())?;
        freezes.retain(|freeze| freeze.tenant.as_ref().is_none_or(|tenant| self.identity.sees(tenant)));
        Ok(Overview { from, bars, verdicts, rules, freezes, uncounted })
    }

    fn tallies(&self, from: i64) -> Result<(Tallies, i64), GateError> {
        let (coverage, tenant) = (self.coverage()?, self.identity.tenant().cloned().unwrap_or_default());
        let (head, key) = (coverage.head, tenant.clone());
        let (first, stored) = self.read(move |db| Ok((db.seq_at_time(from, head)?, db.tallies(&key, from)?)))?;
        let (mut all, mut uncounted) = (Tallies::default(), 0);
        for (start, json) in stored {
            // Skip a segment stored since `coverage` was read: it is counted below, as a gap.
            if coverage.segments.binary_search_by_key(&start, |segment| segment.first).is_ok() {
                all.merge(&serde_json::from_str(&json)?);
            }
        }
        let gaps: Vec<_> = coverage.gaps.iter().flat_map(|gap| pieces(*gap, SeqRange { first, last: head })).collect();
        for (count, gap) in gaps.into_iter().rev().enumerate() {
            if count < MAX_UNINDEXED {
                self.segment(gap, false)?.tallies.get(&tenant).into_iter().for_each(|tallies| all.merge(tallies));
            } else {
                uncounted += gap.last - gap.first + 1;
            }
        }
        Ok((all, uncounted))
    }
}
