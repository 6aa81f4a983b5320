//! Running sums for `total` and `count`. A window costs two index lookups, however many permits it holds.

use rust_decimal::Decimal;

use super::db::{Db, StoreError, params};

impl dyn Db + '_ {
    /// What `series` has grown by after the time `since`, or ever.
    pub fn spent(&mut self, series: &str, since: Option<i64>) -> Result<Decimal, StoreError> {
        let (_, now) = self.sum_at(series, i64::MAX)?;
        let (_, then) = since.map_or(Ok(Default::default()), |since| self.sum_at(series, since))?;
        // A sum that has hit the ceiling no longer grows, and would otherwise read as nothing spent.
        Ok(if now == Decimal::MAX { now } else { now - then })
    }

    /// Adds `amount` to `series` at the time `now`.
    pub fn spend(&mut self, series: &str, now: i64, amount: Decimal) -> Result<(), StoreError> {
        let (last, sum) = self.sum_at(series, i64::MAX)?;
        // Servers' clocks differ, and the sums must stay in order.
        let (time, sum) = (now.max(last), sum.saturating_add(amount).to_string());
        let sql = "INSERT INTO spends (series, time, sum) VALUES (?1, ?2, ?3) \
                   ON CONFLICT (series, time) DO UPDATE SET sum = excluded.sum";
        self.send(sql, params![series, time, &sum])
    }

    fn sum_at(&mut self, series: &str, time: i64) -> Result<(i64, Decimal), StoreError> {
        let sql = "SELECT time, sum FROM spends WHERE series = ?1 AND time <= ?2 ORDER BY time DESC LIMIT 1";
        let row = self
            .one(sql, params![series, time], |row| Ok((row.int(0)?, row.text(1)?.parse().map_err(StoreError::new)?)))?;
        Ok(row.unwrap_or_default())
    }
}
