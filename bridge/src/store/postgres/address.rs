//! Reads a connection URL. The client library knows neither `verify-full` nor `sslrootcert`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hookbridge_sdk::wire::Problem;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For each of the URL's hosts in turn, all within one statement's time.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a server may leave packets unanswered, as after a failover, before it is given up.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Problem> {
        // After a stray `@`, part of the password would be taken for a host or option, and be quoted.
        if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _)))
            || url.matches('@').count() > 1
        {
            return Err(Problem::invalid(
                "expected postgres://user:password@host/database, with any @ in the password written %40",
            ));
        }
        let (base, query) =
            url.rsplit_once('?').filter(|(_, query)| !query.contains('@')).unwrap_or((url, ""));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for option in query.split('&') {
            match url::form_urlencoded::parse(option.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => mode = Some(ssl_mode(&value)?),
                Some((name, value)) if name == "sslrootcert" => roots = Some(value),
                Some(_) => others.push(option),
                None => {}
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|cause| Problem::invalid(hookbridge_sdk::causes(&cause)))?;

        let plain = roots.is_none() && stays_on_this_machine(&config);
        let mode = mode.unwrap_or(if plain { SslMode::Disable } else { SslMode::Require });
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        // A host that accepts and then hangs would otherwise be the first choice of every attempt.
        config.load_balance_hosts(LoadBalanceHosts::Random);
        config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE).keepalives_interval(SILENCE);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("hookbridge");
        }
        Ok(Self { config, tls: MakeRustlsConnect::new(tls(mode, roots.as_deref())?) })
    }
}

/// Unlike libpq, every mode that encrypts also checks the certificate and its name.
fn ssl_mode(name: &str) -> Result<SslMode, Problem> {
    match name.to_ascii_lowercase().as_str() {
        "disable" => Ok(SslMode::Disable),
        "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err(Problem::invalid("sslmode must be disable, prefer, require, verify-ca or verify-full")),
    }
}

fn stays_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn tls(mode: SslMode, roots: Option<&str>) -> Result<ClientConfig, Problem> {
    let unusable = |cause: rustls::Error| Problem::invalid(format!("cannot set up TLS: {cause}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = match roots {
        _ if mode == SslMode::Disable => builder.with_root_certificates(RootCertStore::empty()),
        None | Some("system") => builder.with_platform_verifier().map_err(unusable)?,
        Some(path) => builder.with_root_certificates(read_roots(path)?),
    };
    Ok(builder.with_no_client_auth())
}

fn read_roots(path: &str) -> Result<RootCertStore, Problem> {
    let unusable =
        |why: &dyn std::fmt::Display| Problem::invalid(format!("cannot use sslrootcert {path}: {why}"));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(path).map_err(|why| unusable(&why))?.flatten(),
    );
    if roots.is_empty() { Err(unusable(&"it holds no PEM certificate")) } else { Ok(roots) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://u:p@db.example/bridge", SslMode::Require),
            ("postgres://u:p@localhost,db.example/bridge", SslMode::Require),
            ("postgres://u:p@localhost/bridge?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u:p@localhost/bridge?sslmode=Verify-Full&connect_timeout=1", SslMode::Require),
            ("postgresql://u:p?@127.0.0.1:5433/bridge", SslMode::Disable),
            ("postgres://u:p@[::1]/bridge", SslMode::Disable),
            ("postgres://u:p@db.example/bridge?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for (url, cause) in [
            ("mysql://u:hunter2@db/bridge", "expected postgres://"),
            ("postgres://u:a@b?hunter2=@db/bridge", "%40"),
            ("postgres://u:hunter2/bridge", "port"),
            ("postgres://u:hunter2@db/bridge?sslmode=on", "sslmode"),
            ("postgres://u:hunter2@db/bridge?colour=red", "colour"),
            ("postgres://u:hunter2@db/bridge?sslrootcert=/no/such.pem", "/no/such.pem"),
        ] {
            let message = Address::parse(url).err().expect(url).message;
            assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
