//! Certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use profiler_profiles::read_text;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::trust::Trust;

const MAX_MIB: u64 = 4;

/// PEM files.
#[derive(Clone, Default)]
pub struct TlsFiles {
    /// In place of the system's roots.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    /// By default, in the certificate's file.
    pub key: Option<PathBuf>,
}

/// Changes when a file is replaced.
pub type Stamp = [Option<SystemTime>; 3];

impl TlsFiles {
    pub(super) fn stamp(&self) -> Stamp {
        [&self.ca, &self.cert, &self.key]
            .map(|path| path.as_ref()?.metadata().ok().filter(std::fs::Metadata::is_file)?.modified().ok())
    }

    /// Without `uses_tls` nothing is read, and nothing is trusted.
    pub(super) fn config(&self, uses_tls: bool) -> Result<ClientConfig> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = if uses_tls {
            let (roots, given) = self.roots()?;
            let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Trust { chains, given }))
        } else {
            builder.with_root_certificates(RootCertStore::empty())
        };
        match (self.cert.as_ref().filter(|_| uses_tls), &self.key) {
            (None, Some(_)) if uses_tls => bail!("a client key needs a client certificate"),
            (None, _) => Ok(builder.with_no_client_auth()),
            (Some(cert), key) => {
                let key = key.as_ref().unwrap_or(cert);
                let pair = builder.with_client_auth_cert(certificates(cert)?, private_key(key)?);
                pair.with_context(|| {
                    format!("cannot use {} with the key in {}", cert.display(), key.display())
                })
            }
        }
    }

    /// With the certificates of the CA file.
    fn roots(&self) -> Result<(RootCertStore, Vec<CertificateDer<'static>>)> {
        let (mut roots, mut given) = (RootCertStore::empty(), Vec::new());
        match &self.ca {
            Some(path) => {
                given = certificates(path)?;
                roots.add_parsable_certificates(given.clone());
                ensure!(!roots.is_empty(), "{} holds no valid certificate", path.display());
            }
            None => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                ensure!(
                    !roots.is_empty(),
                    "this system has no root certificates: install them, or give a CA"
                );
            }
        }
        Ok((roots, given))
    }
}

/// Lines may be indented, as they are when copied out of YAML.
fn read_pem(path: &Path) -> Result<String> {
    let text = read_text(path, MAX_MIB).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

// The parser's errors are left out, since they may quote a key.
fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .with_context(|| format!("{} holds no PEM certificate", path.display()))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(read_pem(path)?.as_bytes())
        .map_err(|_| anyhow!("{} holds no unencrypted PEM private key", path.display()))
}
