//! `total` and `count`: which running sums a call reads and adds to.

use rust_decimal::Decimal;

use super::Case;
use crate::eval::Refusal;
use crate::lang::Per;
use crate::permit::sha256_hex;
use crate::value::Value;

impl Case<'_> {
    /// Fills in [`Case::windows`]. `spent` gives what a series has grown by in the last so many seconds, or ever.
    pub fn read_windows<E>(
        &mut self,
        mut spent: impl FnMut(&str, Option<u64>) -> Result<Decimal, E>,
    ) -> Result<Result<(), Refusal>, E> {
        for window in &self.call.tool.windows {
            let own = match self.call.amount(window.amount.as_ref()) {
                Ok(own) => own,
                Err(refusal) => return Ok(Err(refusal)),
            };
            let mut largest = Decimal::ZERO;
            for holder in self.holders(window.per) {
                let mut sum = Decimal::ZERO;
                for measure in &window.measures {
                    sum = sum.saturating_add(spent(&self.series(measure, &holder), window.within)?);
                }
                largest = largest.max(sum);
            }
            self.windows.push(largest.saturating_add(own));
        }
        Ok(Ok(()))
    }

    /// Each series that a permit for this call adds to, and by how much.
    pub fn spends(&self) -> Vec<(String, Decimal)> {
        let mut spends = Vec::new();
        for measure in &self.call.tool.measures {
            let amount = self.call.amount(measure.amount.as_ref()).unwrap_or_default();
            spends.extend(self.holders(measure.per).iter().map(|holder| (self.series(&measure.name, holder), amount)));
        }
        spends
    }

    fn holders(&self, per: Per) -> Vec<String> {
        let principal = &self.request.principal.id;
        let lineage = self.history.map(|history| &history.opening().lineage);
        match (per, lineage) {
            (Per::Principal, _) => vec![format!("principal {principal}")],
            (Per::Tenant, _) => vec!["tenant".to_owned()],
            (Per::Conversation, Some(lineage)) => lineage.iter().map(|id| format!("conversation {id}")).collect(),
            // Leaving out the conversation must not reset its cap.
            (Per::Conversation, None) => vec![format!("no conversation {principal}")],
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
