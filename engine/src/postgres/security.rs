//! Whether a connection uses TLS, whom it trusts, and which certificate it shows.

use std::path::{Path, PathBuf};

use rustls::CertificateError;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::environment::Environment;
use super::options::Options;
use crate::tls::{self, Check, Identity, Trust};

const MODES: &str = "must be disable, allow, prefer, require, verify-ca or verify-full";

#[derive(Clone)]
pub(super) struct Security {
    pub mode: SslMode,
    trust: Trust,
    /// The files of our certificate and its key. Each connection reads them, so they can be renewed.
    identity: Option<(PathBuf, PathBuf)>,
    /// A value of `PGSSLMODE` that would have weakened the default.
    ignored_mode: Option<String>,
}

impl Security {
    /// `asked` is the mode that the URL asks for. With none, TLS is required and checked, except on this machine,
    /// where certificates are mostly self-signed and nobody is in between.
    pub fn new(
        asked: Option<&str>,
        is_local: bool,
        options: &Options,
        environment: Environment,
    ) -> Result<Self, String> {
        let root = options.get("sslrootcert");
        let variable = environment.get("PGSSLMODE").filter(|_| options.get("sslmode").is_none());
        let may_follow_variable = is_local && asked.is_none();
        let (mode, check) = match (asked, variable.as_deref()) {
            (Some("verify-full"), _) | (_, Some("verify-full")) => (SslMode::Require, Check::All),
            (_, Some("verify-ca")) if may_follow_variable => (SslMode::Require, Check::Issuer),
            (_, Some("require")) if may_follow_variable => (
                SslMode::Require,
                if root.is_some_and(|root| root != "system") { Check::Issuer } else { Check::Nothing },
            ),
            (None, _) if is_local => (SslMode::Disable, Check::Nothing),
            (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
            (Some("allow" | "prefer"), _) => (SslMode::Prefer, Check::AllUnlessNamed),
            (Some("require") | None, _) => (SslMode::Require, Check::AllUnlessNamed),
            (Some("verify-ca"), _) => (SslMode::Require, Check::Issuer),
            (Some(_), _) => return Err(format!("`sslmode` {MODES}")),
        };
        let ignored_mode = match variable.as_deref() {
            None | Some("verify-full") => None,
            Some("disable" | "allow" | "prefer" | "require" | "verify-ca") => variable.filter(|_| !may_follow_variable),
            Some(_) => return Err(format!("PGSSLMODE {MODES}")),
        };
        let identity = if mode == SslMode::Disable { None } else { identity_files(options, environment)? };
        let security = Self { mode, trust: trust(root, check, environment)?, identity, ignored_mode };
        security.connector().map(|_| security)
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let identity = self.identity.as_ref().map(|(certificate, key)| Identity::read(certificate, key));
        let identity = identity.transpose().map_err(|why| format!("sslcert: {why}"))?;
        let mut config = tls::client_config(self.trust.clone(), identity);
        // A server that is spoken to with `sslnegotiation=direct` demands it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// What to add to the text of an error, if an option would mend it.
    pub fn advice(&self, error: &tokio_postgres::Error) -> Option<String> {
        let cause = std::error::Error::source(error)?;
        let refusal = cause.downcast_ref::<std::io::Error>().and_then(|cause| cause.get_ref()?.downcast_ref());
        let advice = match refusal {
            Some(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
                "use a host name that the certificate has, or put sslmode=verify-ca in the URL"
            }
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                "set sslrootcert to a file with the server's certificate, or with the authority that issued it"
            }
            None if cause.to_string() == "server does not support TLS" => {
                "to go without it, put sslmode=disable in the URL"
            }
            _ => return None,
        };
        let note = self.ignored_mode.as_ref().map(|mode| format!(" (PGSSLMODE={mode} cannot weaken the default)"));
        Some(format!("; {advice}{}", note.unwrap_or_default()))
    }
}

fn trust(root: Option<&str>, check: Check, environment: Environment) -> Result<Trust, String> {
    let (named, includes_system) = match root {
        _ if check == Check::Nothing => (Vec::new(), false),
        Some("system") => (Vec::new(), true),
        Some(file) => (tls::read_certificates(Path::new(file)).map_err(|why| format!("sslrootcert: {why}"))?, false),
        None => {
            let file = environment.in_home(".postgresql/root.crt").filter(|file| file.exists());
            let read =
                file.and_then(|file| tls::read_certificates(&file).inspect_err(|why| tracing::warn!("{why}")).ok());
            (read.unwrap_or_default(), check != Check::Issuer)
        }
    };
    // Anybody can get a certificate from a public authority, so there only the host name proves anything.
    if check == Check::Issuer && named.is_empty() {
        return Err("sslmode=verify-ca needs `sslrootcert` to name a file of certificates".to_owned());
    }
    Ok(Trust::new(named, includes_system, check))
}

fn identity_files(options: &Options, environment: Environment) -> Result<Option<(PathBuf, PathBuf)>, String> {
    let in_home = |name| environment.in_home(name).filter(|file| file.exists());
    let named = |option| options.get(option).map(PathBuf::from);
    let key = named("sslkey").or_else(|| in_home(".postgresql/postgresql.key"));
    match (named("sslcert"), in_home(".postgresql/postgresql.crt")) {
        (Some(certificate), _) => Ok(Some((certificate.clone(), key.unwrap_or(certificate)))),
        (None, Some(certificate)) => {
            // Nobody asked for it, and the server may not need it.
            let key = key.unwrap_or_else(|| certificate.clone());
            let read = Identity::read(&certificate, &key);
            Ok(read
                .inspect_err(|why| tracing::warn!("no client certificate is shown: {why}"))
                .ok()
                .map(|_| (certificate, key)))
        }
        (None, None) if options.get("sslkey").is_some() => Err("`sslkey` needs `sslcert`".to_owned()),
        (None, None) => Ok(None),
    }
}
