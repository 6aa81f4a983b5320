//! Permits that have been used up, and those that give their spends back if they never are.

use super::Tx;
use super::db::{Db, StoreError, params};
use super::lookup::{Found, Lookup};

impl Tx<'_> {
    /// Marks a permit as redeemed or released. `false` if it already was.
    pub fn mark_permit_used(&mut self, jti: &str, expires: i64) -> Result<bool, StoreError> {
        let found = self.look_up(Lookup::Redemption(jti.into()))?;
        if !matches!(std::mem::replace(found, Found::Number(expires)), Found::Nothing) {
            return Ok(false);
        }
        self.db().send("INSERT INTO redemptions (jti, expires) VALUES (?1, ?2)", params![jti, expires]).map(|()| true)
    }
}

impl dyn Db + '_ {
    /// Notes that the permit of the decision `seq` is to be released unless it is redeemed by `expires`, in seconds.
    pub fn await_redemption(&mut self, seq: i64, jti: &str, expires: i64) -> Result<(), StoreError> {
        self.send("INSERT INTO permits (seq, jti, expires) VALUES (?1, ?2, ?3)", params![seq, jti, expires])
    }

    /// The first `limit` awaited permits that have expired by `now`: each one's sequence number,
    /// and whether it is unredeemed.
    pub fn lapsed_permits(&mut self, now: i64, limit: i64) -> Result<Vec<(i64, bool)>, StoreError> {
        let sql = "SELECT seq, (SELECT count(*) FROM redemptions WHERE redemptions.jti = permits.jti) FROM permits \
                   WHERE expires <= ?1 ORDER BY seq LIMIT ?2";
        self.all(sql, params![now, limit], |row| Ok((row.int(0)?, row.int(1)? == 0)))
    }

    /// Stops waiting for the redemption of the permit of the decision `seq`.
    pub fn forget_permit(&mut self, seq: i64) -> Result<(), StoreError> {
        self.send("DELETE FROM permits WHERE seq = ?1", params![seq])
    }
}
