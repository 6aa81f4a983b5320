//! Why the gate gave no answer. None of these permits anything.

use crate::model::{Json, MAX_DEPTH};

/// A request that the gate could not act on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    /// It is malformed.
    #[error("{0}")]
    Invalid(String),
    /// Its token is missing, unknown, expired or revoked.
    #[error("a valid bearer token is needed")]
    Unauthenticated,
    /// Its credential may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// What it names does not exist, or is another tenant's.
    #[error("no such {0}")]
    NotFound(&'static str),
    /// It contradicts what has already happened.
    #[error("{0}")]
    Conflict(String),
    /// It is past a limit on size.
    #[error("{0}")]
    TooLarge(String),
    /// It is past a limit on number.
    #[error("{0}")]
    TooMany(String),
    /// The store failed, so nothing was decided or recorded.
    #[error("the store is unavailable: {0}")]
    Unavailable(#[from] StoreError),
}

impl GateError {
    /// A stable word for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            GateError::Invalid(_) => "invalid",
            GateError::Unauthenticated => "unauthenticated",
            GateError::Forbidden(_) => "forbidden",
            GateError::NotFound(_) => "not_found",
            GateError::Conflict(_) => "conflict",
            GateError::TooLarge(_) => "too_large",
            GateError::TooMany(_) => "too_many",
            GateError::Unavailable(_) => "unavailable",
        }
    }

    pub(crate) fn forbidden(why: &str) -> GateError {
        GateError::Forbidden(why.to_owned())
    }
}

impl From<serde_json::Error> for GateError {
    fn from(error: serde_json::Error) -> GateError {
        StoreError::from(error).into()
    }
}

/// The store could not do its job. Nothing was decided or recorded.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    message: String,
    is_connection: bool,
}

impl StoreError {
    /// A fault of one statement, or of the data that it was given or found.
    pub(crate) fn new(cause: impl std::fmt::Display) -> StoreError {
        StoreError { message: cause.to_string(), is_connection: false }
    }

    /// A fault of the connection or the database, whatever the statement was.
    pub(crate) fn connection(cause: impl std::fmt::Display) -> StoreError {
        StoreError { message: cause.to_string(), is_connection: true }
    }

    /// Whether the connection or its transaction is lost, so that the same work may succeed on a new connection.
    /// A write that fails so may still have been committed.
    ///
    /// Otherwise one statement was at fault. The connection is then good, once its transaction is rolled back.
    pub fn is_connection(&self) -> bool {
        self.is_connection
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> StoreError {
        StoreError::new(format!("a stored value is not readable: {error}"))
    }
}

/// Refuses JSON that was built in code with deeper nesting than the parser accepts: its entry could not be read back.
pub fn require_shallow<'j>(values: impl IntoIterator<Item = &'j Json>) -> Result<(), GateError> {
    if values.into_iter().all(|json| json.nests_within(MAX_DEPTH)) {
        return Ok(());
    }
    Err(GateError::Invalid(format!("JSON is nested more than {MAX_DEPTH} levels deep")))
}
