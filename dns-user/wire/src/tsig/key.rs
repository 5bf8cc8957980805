//! A shared secret. It does not implement `Debug`, so that it cannot reach a log.

use ring::hmac;

use crate::Name;

#[derive(Debug, thiserror::Error)]
#[error("the algorithm must be hmac-sha256, hmac-sha384, hmac-sha512 or hmac-sha1")]
pub struct UnknownAlgorithm;

#[derive(Clone)]
pub struct Key {
    pub name: Name,
    pub algorithm: Name,
    pub(super) secret: hmac::Key,
}

impl Key {
    pub fn new(name: Name, algorithm: &str, secret: &[u8]) -> Result<Self, UnknownAlgorithm> {
        let algorithm: Name = algorithm.parse().unwrap_or_else(|_| Name::root());
        let hash = match algorithm.to_string().as_str() {
            "hmac-sha1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            "hmac-sha256" => hmac::HMAC_SHA256,
            "hmac-sha384" => hmac::HMAC_SHA384,
            "hmac-sha512" => hmac::HMAC_SHA512,
            _ => return Err(UnknownAlgorithm),
        };
        Ok(Self {
            name,
            algorithm,
            secret: hmac::Key::new(hash, secret),
        })
    }
}
