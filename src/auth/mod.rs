//! Approvers' accounts and passkeys, signing in, and issuing tokens.

mod approvers;
mod passkeys;
mod tokens;
mod webauthn;

pub use approvers::{Approver, Login, SignedIn};
pub use passkeys::{Enrolled, PasskeyOrder};
pub use webauthn::{Assertion, Passkey, approval_challenge, enrolment_challenge};
