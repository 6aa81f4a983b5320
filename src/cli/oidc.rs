//! The options of `serve` for sign-in by OpenID Connect.

use std::path::PathBuf;

use anyhow::Context;

use crate::door::http::{Oidc, OidcSettings};

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct OidcArgs {
    /// Let approvers sign in at this OpenID provider; register PUBLIC_URL/sign-in/callback there
    #[arg(long, env = "GATEWRIGHT_OIDC_ISSUER", value_name = "URL", requires_all = ["oidc_client_id", "oidc_role"])]
    oidc_issuer: Option<String>,
    /// This server's client id there
    #[arg(long, env = "GATEWRIGHT_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// The file that holds its client secret, unless it is a public client
    #[arg(long, env = "GATEWRIGHT_OIDC_SECRET_FILE", value_name = "FILE", requires = "oidc_issuer")]
    oidc_secret_file: Option<PathBuf>,
    /// The role that lets someone in; * lets in everyone whom the provider knows
    #[arg(long, env = "GATEWRIGHT_OIDC_ROLE", value_name = "ROLE", requires = "oidc_issuer")]
    oidc_role: Option<String>,
    /// The scopes to ask for, besides openid
    #[arg(long, env = "GATEWRIGHT_OIDC_SCOPES", value_name = "SCOPES", default_value = "email profile")]
    oidc_scopes: String,
    /// The claim that is an approver's name, which `approver not principal` compares
    #[arg(long, env = "GATEWRIGHT_OIDC_NAME_CLAIM", value_name = "CLAIM", default_value = "email")]
    oidc_name_claim: String,
    /// The claim that lists their roles
    #[arg(long, env = "GATEWRIGHT_OIDC_ROLES_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_roles_claim: String,
    /// The claim that is their tenant [default: they see the tenant `default`]
    #[arg(long, env = "GATEWRIGHT_OIDC_TENANT_CLAIM", value_name = "CLAIM", requires = "oidc_issuer")]
    oidc_tenant_claim: Option<String>,
}

impl OidcArgs {
    /// The provider's client, if there is a provider.
    pub fn client(&self) -> anyhow::Result<Option<Oidc>> {
        let Some(issuer) = &self.oidc_issuer else { return Ok(None) };
        let more = self.oidc_scopes.split([' ', ',']).filter(|scope| !["", "openid"].contains(scope));
        let settings = OidcSettings {
            issuer: issuer.trim().to_owned(),
            client_id: self.oidc_client_id.clone().unwrap_or_default(),
            client_secret: self.oidc_secret_file.as_deref().map(super::input::token).transpose()?,
            scopes: ["openid"].into_iter().chain(more).collect::<Vec<_>>().join(" "),
            name_claim: self.oidc_name_claim.clone(),
            roles_claim: self.oidc_roles_claim.clone(),
            tenant_claim: self.oidc_tenant_claim.clone(),
            admitted_role: self.oidc_role.clone().unwrap_or_default(),
        };
        Ok(Some(Oidc::new(settings).context("cannot use --oidc-issuer")?))
    }
}
