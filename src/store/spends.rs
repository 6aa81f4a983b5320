//! Running sums for `total` and `count`. A window costs two index lookups, however many permits it holds.

use rust_decimal::Decimal;

use super::Tx;
use super::db::{StoreError, params};
use super::lookup::{Found, Lookup};
use crate::engine::Spend;

/// Servers' clocks may differ by this many milliseconds. A spend dated further ahead was made under a wrong clock.
const MAX_SKEW: i64 = 300_000;

impl Tx<'_> {
    /// What `series` has grown by after the time `since`, or ever.
    pub(super) fn sum_since(&mut self, series: &str, since: Option<i64>) -> Result<Decimal, StoreError> {
        let (last, mut sum) = self.sum_at(series, i64::MAX)?;
        if last > self.now + MAX_SKEW {
            sum = self.count_future_spends_now(series, last, sum)?;
        }
        let (_, then) = since.map_or(Ok(Default::default()), |since| self.sum_at(series, since))?;
        Ok(Spend::between(then, sum))
    }

    /// Adds `amount` to `series`, now or at the earlier time `at`.
    pub(super) fn spend(&mut self, series: &str, at: Option<i64>, amount: Decimal) -> Result<(), StoreError> {
        let (last, sum) = self.sum_at(series, i64::MAX)?;
        // Sums must stay in time order, so if another server dated the last spend slightly ahead, use that time.
        let time = at.unwrap_or(if last > self.now + MAX_SKEW { self.now } else { self.now.max(last) });
        if time >= last {
            let sum = sum.saturating_add(amount);
            if at.is_some() {
                // A backdated spend changes sums that this transaction has cached, so drop them.
                self.found.retain(|lookup, _| !matches!(lookup, Lookup::Sum(other, _) if other == series));
            }
            self.found.insert(Lookup::Sum(series.to_owned(), i64::MAX), Found::Sum(time, sum));
            return self.put_sum(series, time, sum);
        }
        let (_, before) = self.sum_at(series, time)?;
        let later = self.db().all(
            "SELECT time, sum FROM spends WHERE series = ?1 AND time > ?2",
            params![series, time],
            |row| Ok((row.int(0)?, row.text(1)?.parse::<Decimal>().map_err(StoreError::new)?)),
        )?;
        self.found.retain(|lookup, _| !matches!(lookup, Lookup::Sum(other, _) if other == series));
        [(time, before)]
            .into_iter()
            .chain(later)
            .try_for_each(|(time, sum)| self.put_sum(series, time, sum.saturating_add(amount)))
    }

    /// Counts the spends that are dated in the future, up to `last`, as made now. Gives the sum as of now.
    ///
    /// Without this, a future-dated spend would count until its date. The original rows stay, in case it is our clock
    /// that is wrong. The series `<name> ahead` tracks how much was already copied.
    fn count_future_spends_now(&mut self, series: &str, last: i64, total: Decimal) -> Result<Decimal, StoreError> {
        let (horizon, counted_series) = (self.now + MAX_SKEW, format!("{series} ahead"));
        self.found.retain(
            |lookup, _| !matches!(lookup, Lookup::Sum(other, _) if other == series || *other == counted_series),
        );
        let (_, so_far) = self.sum_at(series, horizon)?;
        let (until, counted) = self.sum_at(&counted_series, i64::MAX)?;
        let (ahead, counted) = (Spend::between(so_far, total), if until > horizon { counted } else { Decimal::ZERO });
        if ahead != counted {
            self.put_sum(&counted_series, last.max(until), ahead)?;
        }
        let uncounted = (ahead - counted).max(Decimal::ZERO);
        if !uncounted.is_zero() {
            self.spend(series, Some(self.now), uncounted)?;
        }
        Ok(so_far.saturating_add(uncounted))
    }

    fn put_sum(&mut self, series: &str, time: i64, sum: Decimal) -> Result<(), StoreError> {
        let sql = "INSERT INTO spends (series, time, sum) VALUES (?1, ?2, ?3) \
                   ON CONFLICT (series, time) DO UPDATE SET sum = excluded.sum";
        self.db().send(sql, params![series, time, &sum.to_string()])
    }

    fn sum_at(&mut self, series: &str, time: i64) -> Result<(i64, Decimal), StoreError> {
        let found = self.look_up(Lookup::Sum(series.to_owned(), time))?;
        Ok(if let Found::Sum(time, sum) = found { (*time, *sum) } else { (i64::MIN, Decimal::ZERO) })
    }
}
