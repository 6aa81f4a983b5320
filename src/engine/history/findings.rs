//! What checks have found in a conversation, and what approvers have overruled.

use super::History;
use crate::model::Finding;

impl History {
    /// The finding that stands for `passage`, if it did not pass.
    pub fn finding(&self, passage: &str) -> Option<&Finding> {
        self.findings.get(passage)
    }

    /// The findings that refute a passage and have not been overruled, oldest first.
    pub fn refutations(&self) -> impl Iterator<Item = &Finding> {
        self.provenance.refuted_passages().filter_map(|passage| self.finding(passage))
    }

    /// A passage keeps its worst finding until an approver overrules it. No later check undoes that.
    pub(super) fn add_findings(&mut self, findings: &[Finding]) {
        self.checked.extend(findings.iter().filter_map(|finding| finding.key.clone()));
        let rank = |finding: &Finding| (finding.overruled.is_some(), finding.refuted, finding.doubted);
        for finding in findings.iter().filter(|finding| finding.refuted || finding.doubted) {
            if self.finding(&finding.passage).is_some_and(|known| rank(known) >= rank(finding)) {
                continue;
            }
            match finding {
                Finding { overruled: Some(_), .. } => self.provenance.overrule(&finding.passage),
                Finding { refuted: true, .. } => self.provenance.refute(&finding.passage),
                _ => self.provenance.doubt(&finding.passage),
            }
            self.findings.insert(finding.passage.clone(), finding.clone());
        }
    }
}
