//! TSIG keys. Nothing here implements `Debug`, and no error quotes a secret.

use std::{collections::HashMap, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use dns_names::formats;
use dns_wire::Name;
use ring::hmac;

use crate::{config, config::secrets};

const MAX_FILE_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Key {
    pub name: Name,
    pub algorithm: Name,
    pub(super) secret: hmac::Key,
}

impl Key {
    pub fn new(name: Name, algorithm: &str, secret: &[u8]) -> Result<Self> {
        let algorithm: Name = algorithm.parse().unwrap_or_else(|_| Name::root());
        let hash = match algorithm.to_string().as_str() {
            "hmac-sha1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            "hmac-sha256" => hmac::HMAC_SHA256,
            "hmac-sha384" => hmac::HMAC_SHA384,
            "hmac-sha512" => hmac::HMAC_SHA512,
            _ => bail!("the algorithm must be hmac-sha256, hmac-sha384, hmac-sha512 or hmac-sha1"),
        };
        Ok(Self {
            name,
            algorithm,
            secret: hmac::Key::new(hash, secret),
        })
    }

    pub fn load(settings: &config::Key) -> Result<Self> {
        read_secret(&settings.secret_file)
            .and_then(|secret| Self::new(settings.name.clone(), &settings.algorithm, &secret))
            .with_context(|| format!("key {}", secrets::shown(&settings.name.to_string())))
    }
}

fn read_secret(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let is_whole = bytes.len() as u64 <= MAX_FILE_BYTES;
    let text = formats::decode(&bytes).with_context(|| path.display().to_string())?;
    let text = String::from_iter(text.split_whitespace());
    let secret = data_encoding::BASE64
        .decode(text.as_bytes())
        .unwrap_or_default();
    ensure!(
        is_whole && !secret.is_empty(),
        "{} must hold the secret in base64 and nothing else; `openssl rand -base64 32` makes one",
        path.display()
    );
    Ok(secret)
}

pub struct Keyring(HashMap<Name, Key>);

impl Keyring {
    pub fn load(settings: &[config::Key]) -> Result<Self> {
        settings.iter().map(Key::load).collect()
    }

    pub fn get(&self, name: &Name) -> Option<&Key> {
        self.0.get(name)
    }
}

impl FromIterator<Key> for Keyring {
    fn from_iter<I: IntoIterator<Item = Key>>(keys: I) -> Self {
        Self(keys.into_iter().map(|k| (k.name.clone(), k)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(algorithm: &str, text: &str) -> Result<(), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let settings = config::Key {
            name: "site".parse().unwrap(),
            algorithm: algorithm.into(),
            secret_file: file.path().into(),
        };
        Key::load(&settings).map(drop).map_err(|e| format!("{e:#}"))
    }

    #[test]
    fn a_secret_may_be_wrapped_over_lines() {
        assert_eq!(load("HMAC-SHA512.", "c2Vj\ncmV0\n"), Ok(()));
    }

    #[test]
    fn a_secret_may_be_saved_with_a_byte_order_mark() {
        assert_eq!(load("hmac-sha256", "\u{feff}c2VjcmV0\r\n"), Ok(()));
    }

    #[test]
    fn a_bad_secret_is_reported_without_being_quoted() {
        for text in ["", "key \"site\" { secret \"c2VjcmV0\"; };"] {
            let error = load("hmac-sha256", text).unwrap_err();
            assert!(error.starts_with("key site: ") && error.contains("base64"));
            assert!(!error.contains("c2VjcmV0"));
        }
    }

    #[test]
    fn an_unknown_algorithm_gets_the_list_of_known_ones() {
        let error = load("hmac-md5", "c2VjcmV0").unwrap_err();
        assert!(error.contains("hmac-sha256"));
    }
}
