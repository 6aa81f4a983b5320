//! A connection that is made again after it fails.

use super::db::{Db, Location, StoreError};

pub(super) struct Reconnecting {
    pub location: Location,
    db: Option<Box<dyn Db>>,
    /// How many connections it has made.
    pub connections: u64,
}

impl Reconnecting {
    pub fn new(location: Location) -> Reconnecting {
        Reconnecting { location, db: None, connections: 0 }
    }

    /// A connection on which `first` has just succeeded. One that the database dropped while it sat idle is replaced.
    pub fn ready<T>(
        &mut self,
        first: impl Fn(&mut dyn Db) -> Result<T, StoreError>,
    ) -> Result<(&mut dyn Db, T, u64), StoreError> {
        if let Some(mut db) = self.db.take() {
            match first(db.as_mut()) {
                Ok(value) => return Ok((self.db.insert(db).as_mut(), value, self.connections)),
                Err(error) if error.is_connection() && self.location.is_remote() => {}
                Err(error) => {
                    self.db = Some(db);
                    return Err(error);
                }
            }
        }
        let mut db = self.location.connect()?;
        self.connections += 1;
        let value = first(db.as_mut())?;
        Ok((self.db.insert(db).as_mut(), value, self.connections))
    }

    /// Ends a failed transaction, or else the connection.
    pub fn roll_back(&mut self) {
        if self.db.as_mut().is_none_or(|db| db.script("ROLLBACK").is_err()) {
            self.close();
        }
    }

    pub fn close(&mut self) {
        // Keep an in-memory database's connection: a new one would open an empty database.
        if !matches!(self.location, Location::Memory) {
            self.db = None;
        }
    }
}
