//! Reads the secrets of TSIG keys. No error quotes one.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use dns_names::formats;
use dns_wire::tsig;

use super::{Key, secrets};

const MAX_FILE_BYTES: u64 = 4096;

pub fn load_keys(keys: &[Key]) -> Result<Vec<tsig::Key>> {
    keys.iter().map(Key::load).collect()
}

impl Key {
    pub fn load(&self) -> Result<tsig::Key> {
        read_secret(&self.secret_file)
            .and_then(|secret| Ok(tsig::Key::new(self.name.clone(), &self.algorithm, &secret)?))
            .with_context(|| format!("key {}", secrets::shown(&self.name.to_string())))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn load(algorithm: &str, text: &str) -> Result<(), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let settings = Key {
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
