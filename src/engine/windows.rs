//! `total` and `count`: which running sums a call reads and adds to.

use std::collections::BTreeSet;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::CallContext;
use crate::eval::Refusal;
use crate::lang::{Per, Selection};
use crate::permit::sha256_hex;
use crate::value::Value;

/// An amount added to one running sum. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// The sum's name.
    pub series: String,
    /// The amount.
    #[serde(with = "as_text")]
    pub amount: Decimal,
}

impl Spend {
    /// What a running sum has grown by, from `then` to `now`.
    pub fn between(then: Decimal, now: Decimal) -> Decimal {
        // A sum that has hit the ceiling no longer grows, and would otherwise read as nothing spent.
        if now == Decimal::MAX { now } else { now - then }
    }
}

mod as_text {
    use rust_decimal::Decimal;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(amount: &Decimal, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(amount)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Decimal, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The sums that one call's windows are made of.
#[derive(Clone, Debug, Default)]
pub struct SumPlan(Vec<WindowPlan>);

#[derive(Clone, Debug)]
struct WindowPlan {
    /// What the call itself adds.
    own: Decimal,
    since: Option<i64>,
    /// Each holder's series, one for each tool that the rule is on. The holder with the largest sum counts.
    holders: Vec<Vec<String>>,
}

impl SumPlan {
    /// Each series that is read, and the start of its window.
    pub fn series(&self) -> impl Iterator<Item = (&str, Option<i64>)> {
        self.0.iter().flat_map(|window| window.holders.iter().flatten().map(|series| (series.as_str(), window.since)))
    }

    /// The value of each window, this call included. `spent` gives what a series has grown by after a time, or ever.
    pub fn read<E>(&self, mut spent: impl FnMut(&str, Option<i64>) -> Result<Decimal, E>) -> Result<Vec<Decimal>, E> {
        let window = |window: &WindowPlan| {
            let mut largest = Decimal::ZERO;
            for holder in &window.holders {
                let mut sum = Decimal::ZERO;
                for series in holder {
                    sum = sum.saturating_add(spent(series, window.since)?);
                }
                largest = largest.max(sum);
            }
            Ok(largest.saturating_add(window.own))
        };
        self.0.iter().map(window).collect()
    }

    /// The value of each window if nothing has been spent before.
    pub fn alone(&self) -> Vec<Decimal> {
        self.0.iter().map(|window| window.own).collect()
    }
}

impl CallContext<'_, '_> {
    /// The sums that the tool's rules read at the time `now`.
    pub(super) fn sum_plan(&self, now: i64) -> Result<SumPlan, Refusal> {
        let plan = self.call.tool.windows.iter().map(|window| {
            let series = |holder: String| window.measures.iter().map(|measure| self.series(measure, &holder)).collect();
            Ok(WindowPlan {
                own: largest(self.under_each_scope(|evaluator| evaluator.own_share(window)))?,
                since: window.within.map(|seconds| now.saturating_sub_unsigned(seconds.saturating_mul(1000))),
                holders: self.holders_by(window.per, &window.selection).into_iter().map(series).collect(),
            })
        });
        plan.collect::<Result<_, _>>().map(SumPlan)
    }

    /// What a permit for this call adds to the running sums.
    pub fn spends(&self) -> Vec<Spend> {
        let mut spends = Vec::new();
        for measure in &self.call.tool.measures {
            let shares =
                self.under_each_scope(|evaluator| evaluator.share(measure.amount.as_ref(), &measure.selection));
            let amount = largest(shares).unwrap_or_default();
            let spend = |holder: String| Spend { series: self.series(&measure.name, &holder), amount };
            spends.extend(self.holders_by(measure.per, &measure.selection).into_iter().map(spend));
        }
        spends
    }

    /// Each holder, once for each key that the call has under one of its scopes.
    fn holders_by(&self, per: Per, selection: &Selection) -> Vec<String> {
        let holders = self.holders(per);
        if selection.by.is_empty() {
            return holders;
        }
        let keys = BTreeSet::from_iter(self.under_each_scope(|evaluator| evaluator.key(selection)));
        holders.iter().flat_map(|holder| keys.iter().map(move |key| format!("{holder}\0{key}"))).collect()
    }

    fn holders(&self, per: Per) -> Vec<String> {
        let principal = &self.request.principal.id;
        let lineage = self.history.map(|history| &history.opening().lineage);
        match (per, lineage) {
            (Per::Principal, _) => vec![format!("principal {principal}")],
            (Per::Tenant, _) => vec!["tenant".to_owned()],
            (Per::Conversation, Some(lineage)) => lineage.iter().map(|id| format!("conversation {id}")).collect(),
            // Leaving out the conversation or the destination must not escape the cap.
            (Per::Conversation, None) => vec![format!("no conversation {principal}")],
            (Per::Destination, _) if self.call.destinations().is_empty() => vec!["no destination".to_owned()],
            (Per::Destination, _) => {
                let mut holders = self.call.destinations().iter().map(Value::key).collect::<Vec<_>>();
                holders.sort_unstable();
                holders.dedup();
                holders
            }
        }
    }

    /// This name is stored: changing it would reset every cap.
    fn series(&self, measure: &str, holder: &str) -> String {
        sha256_hex(format!("{}\0{measure}\0{holder}", self.request.principal.tenant).as_bytes())
    }
}

fn largest(shares: Vec<Result<Decimal, Refusal>>) -> Result<Decimal, Refusal> {
    shares.into_iter().try_fold(Decimal::ZERO, |most, share| Ok(most.max(share?)))
}
