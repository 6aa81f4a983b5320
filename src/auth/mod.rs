//! Approvers' accounts and passkeys, and signing in.

mod approvers;
mod passkeys;
mod webauthn;

pub use approvers::{Approver, Login, SignedIn};
pub use passkeys::{Enrolled, PasskeyOrder};
pub use webauthn::{Assertion, Passkey, approval_challenge, enrolment_challenge};
