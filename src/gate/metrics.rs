//! What this process has counted. No label takes its value from a request, so the number of series is bounded.

use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Answer, Gate, GateError};
use crate::model::Verdict;

type By<M> = Family<[(&'static str, String); 1], M>;

pub(super) struct Metrics {
    allowed: Counter,
    confirmed: Counter,
    denied: Counter,
    unenforced: Counter,
    seconds: Histogram,
    rules: By<Counter>,
    errors: By<Counter>,
    pub reloads: Counter,
    pub failed_reloads: Counter,
    /// 1 while the policy's files hold something other than the policy in force.
    pub stale: Gauge,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let [allowed, confirmed, denied, unenforced, reloads, failed_reloads] = Default::default();
        let (rules, errors, stale) = Default::default();
        let seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        Metrics { allowed, confirmed, denied, unenforced, seconds, rules, errors, reloads, failed_reloads, stale }
    }
}

impl Metrics {
    pub fn decided(&self, answer: &Answer, took: Duration, traceparent: Option<&str>) {
        self.seconds.observe(took.as_secs_f64());
        match answer.verdict {
            Verdict::Allow => &self.allowed,
            Verdict::Confirm => &self.confirmed,
            Verdict::Deny => &self.denied,
        }
        .inc();
        if answer.verdict != Verdict::Allow {
            self.unenforced.inc_by(u64::from(!answer.enforced));
            for rule in answer.deciding() {
                self.rules.get_or_create(&[("rule", rule.name.to_string())]).inc();
            }
        }
        tracing::debug!(
            entry = answer.entry,
            verdict = %answer.verdict,
            enforced = answer.enforced,
            rules = ?answer.deciding().map(|rule| rule.name.as_str()).collect::<Vec<_>>(),
            traceparent,
            "decided"
        );
    }

    pub fn failed(&self, error: &GateError, traceparent: Option<&str>) {
        self.errors.get_or_create(&[("code", error.code().to_owned())]).inc();
        tracing::debug!(code = error.code(), traceparent, "refused a request");
    }
}

impl Gate {
    /// This process's metrics, as OpenMetrics text.
    pub fn metrics(&self) -> String {
        let Metrics { allowed, confirmed, denied, unenforced, seconds, rules, errors, reloads, failed_reloads, stale } =
            &self.0.metrics;
        let counts = |label, counters: &[(&str, &Counter)]| {
            let family = By::<Counter>::default();
            for (value, counter) in counters {
                family.get_or_create(&[(label, (*value).to_owned())]).inc_by(counter.get());
            }
            family
        };
        let decisions = counts("verdict", &[("allow", allowed), ("confirm", confirmed), ("deny", denied)]);
        let reloads = counts("outcome", &[("loaded", reloads), ("failed", failed_reloads)]);
        let (policy, observing) = (By::<Gauge>::default(), Gauge::<i64>::default());
        policy.get_or_create(&[("hash", self.program().hash.clone())]).set(1);
        observing.set(self.settings().observe.into());

        let mut registry = Registry::with_prefix("gatewright");
        registry.register("decisions", "Calls decided", decisions);
        registry.register("decision_seconds", "Time to decide, record and sign a call", seconds.clone());
        registry.register("refusals", "Rules that set a verdict other than allow", rules.clone());
        registry.register("unenforced", "Calls that only observe mode let run", unenforced.clone());
        registry.register("errors", "Requests that got an error", errors.clone());
        registry.register("policy", "The policy in force", policy);
        registry.register("policy_reloads", "Changes to the policy's files", reloads);
        registry.register("policy_stale", "1 while the policy's files cannot be loaded", stale.clone());
        registry.register("observing", "1 in observe mode", observing);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}
