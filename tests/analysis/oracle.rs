//! The real evaluator over a finite set of calls, which knows nothing of the solver.

use std::borrow::Cow;

use gatewright::internals::eval::{Assumed, Call, Evaluator, Evidence, Refusal, read_scope};
use gatewright::internals::lang::{Never, Rule};
use gatewright::internals::model::{Labels, Trust, Truth};
use gatewright::internals::value::{Decimal, Value};
use gatewright::{Program, Request, Verdict};
use smol_str::SmolStr;

/// One call and its evidence.
#[derive(Clone, Debug)]
pub struct Case {
    pub request: Request,
    /// The trust of a value that does not spell out its own.
    pub trust: Trust,
    pub tainted: bool,
    pub labels: Vec<SmolStr>,
    pub carried: Vec<SmolStr>,
    pub remembered: bool,
    /// What earlier permits add to windows of up to an hour, and to longer ones.
    pub past: [u32; 2],
    /// In milliseconds since 1970.
    pub now: i64,
    /// What every lookup holds, each keyed by its first field. `None` while a result is outstanding.
    pub records: Option<Vec<Value>>,
}

impl Case {
    pub fn new(request: Request) -> Case {
        Case {
            request,
            trust: Trust::Untrusted,
            tainted: false,
            labels: Vec::new(),
            carried: Vec::new(),
            remembered: false,
            past: [0; 2],
            now: 0,
            records: Some(Vec::new()),
        }
    }

    pub fn verdict(&self, program: &Program) -> Verdict {
        let verdict =
            |findings| self.with(program, findings, |evaluator, _| evaluator.decide().verdict).unwrap_or(Verdict::Deny);
        verdict(true).max(verdict(false))
    }

    /// Whether it breaks the first invariant.
    pub fn breaks(&self, program: &Program) -> bool {
        let invariant = &program.invariants[0];
        let holds = self.with(program, true, |evaluator, _| evaluator.truth(&invariant.tools[0].1, None));
        match (holds.unwrap_or(Truth::False), invariant.never) {
            (Truth::False, _) => false,
            (Truth::True, Never::Permitted) => self.verdict(program) != Verdict::Deny,
            _ => self.verdict(program) == Verdict::Allow,
        }
    }

    fn with<T>(
        &self,
        program: &Program,
        findings: bool,
        visit: impl Fn(&Evaluator<Given>, &Call) -> T,
    ) -> Result<T, Refusal> {
        let call = Call::read(program, &self.request)?;
        let scope = read_scope(program, call.tool, None)?;
        let sums = call.tool.windows.iter().map(|window| {
            let past = self.past[usize::from(window.within.is_none_or(|seconds| seconds > 3600))];
            Ok(Evaluator::new(&call, &scope, &Assumed::WORST).own_share(window)? + Decimal::from(past))
        });
        let given = Given { case: self, program, findings, windows: sums.collect::<Result<_, Refusal>>()? };
        Ok(visit(&Evaluator::new(&call, &scope, &given), &call))
    }
}

struct Given<'a> {
    case: &'a Case,
    program: &'a Program,
    findings: bool,
    windows: Vec<Decimal>,
}

impl Evidence for Given<'_> {
    fn trust(&self, value: &Value) -> Trust {
        let spelled = if let Value::Email(email) = value {
            Trust::ALL.into_iter().find(|level| email.local() == level.as_str())
        } else {
            None
        };
        spelled.unwrap_or(self.case.trust).max(if self.findings { Trust::Refuted } else { Trust::Untrusted })
    }

    fn conversation_trusted(&self) -> Truth {
        Truth::from(!self.case.tainted)
    }

    fn has_read(&self, labels: Labels) -> Truth {
        Truth::from(self.program.labels_named(&self.case.labels).intersects(labels))
    }

    fn carries(&self, labels: Labels) -> Truth {
        Truth::from(self.program.labels_named(&self.case.carried).intersects(labels))
    }

    fn came_through(&self, value: &Value, _: &[SmolStr]) -> Truth {
        Truth::from(self.trust(value) < Trust::Trusted)
    }

    fn remembered(&self, _: &Rule, _: &Value) -> bool {
        self.case.remembered
    }

    fn windows(&self) -> &[Decimal] {
        &self.windows
    }

    fn now(&self) -> Option<i64> {
        Some(self.case.now)
    }

    fn records(&self, _: usize, key: Option<&Value>) -> Option<Cow<'_, [Value]>> {
        let has_key =
            |record: &&Value| matches!(record, Value::Record(fields) if key.is_none_or(|key| fields[0] == *key));
        Some(self.case.records.as_ref()?.iter().filter(has_key).cloned().collect())
    }
}
