//! Lets the client present an X.509 version 1 certificate, as MicroK8s and `openssl x509 -req` write them.
//!
//! The API server accepts those, but rustls cannot parse them. It parses our own certificate only to
//! compare it with the key, and skips that for a key that does not tell its public half.

use std::sync::{Arc, Once};

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

#[allow(
    deprecated,
    reason = "ring is the provider that kube is built with; it only lacks post-quantum ciphers"
)]
pub fn provider() -> CryptoProvider {
    CryptoProvider { key_provider: &OpaqueKeys, ..ring::default_provider() }
}

/// Call this before a client is built.
pub fn install_provider() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| _ = provider().install_default());
}

#[derive(Debug)]
struct OpaqueKeys;

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(ring::sign::any_supported_type(&key)?)))
    }
}

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
