//! Transaction signatures (RFC 8945).
//!
//! hickory's signer is not used: it cannot sign a stream of messages, accept unsigned ones within
//! a stream, or give the server's time with BADTIME.

mod key;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use ring::hmac;

pub use self::key::{Key, UnknownAlgorithm};
pub use crate::signature::Signature;
use crate::{
    Message,
    signature::{Variables, counted, time_bytes},
};

const FUDGE_SECONDS: u16 = 300;
/// Unsigned messages in a row that a stream may have (section 5.3.1).
const MAX_UNSIGNED: u8 = 99;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TsigError {
    #[error("BADSIG: the secrets differ")]
    BadSignature,
    #[error("BADKEY: the key is unknown or not accepted, or has another algorithm")]
    BadKey,
    #[error("BADTIME: the clocks are too far apart")]
    BadTime,
    #[error("BADTRUNC: the signature is shortened")]
    Truncated,
    #[error("the signature is malformed")]
    Malformed,
    #[error("the message is not signed")]
    Unsigned,
}

impl TsigError {
    const CODES: [(Self, u16); 4] = [
        (Self::BadSignature, 16),
        (Self::BadKey, 17),
        (Self::BadTime, 18),
        (Self::Truncated, 22),
    ];

    /// What the peer says is wrong with our signature.
    pub(crate) fn reported_in(message: &Message<'_>) -> Option<Self> {
        let code = message.signature()?.variables.error;
        let known = Self::CODES.iter().find(|(_, known)| *known == code);
        (code != 0).then(|| known.map_or(Self::Malformed, |(error, _)| *error))
    }

    fn code(self) -> Option<u16> {
        let known = Self::CODES.iter().find(|(error, _)| *error == self);
        known.map(|(_, code)| *code)
    }
}

/// One request and its replies, each of whose MACs covers the one before.
#[derive(Clone)]
pub struct Session {
    key: Key,
    /// Holds the last MAC and the unsigned messages since.
    digest: hmac::Context,
    signed: usize,
    unsigned: u8,
}

impl Session {
    pub fn new(key: &Key) -> Self {
        Self {
            key: key.clone(),
            digest: hmac::Context::with_key(&key.secret),
            signed: 0,
            unsigned: 0,
        }
    }

    /// Checks a request, and returns the session that signs its replies.
    pub fn accept(keys: &[Key], signature: &Signature<'_>, now: u64) -> Result<Self, Rejection> {
        let key = keys.iter().find(|key| key.name == *signature.key());
        let (error, session) = match key.map(Self::new) {
            None => (TsigError::BadKey, None),
            Some(mut session) => match session.check(signature, now) {
                Ok(()) => return Ok(session),
                // Only a request whose MAC is right gets a signed refusal (section 5.3.2).
                Err(error @ (TsigError::BadTime | TsigError::Truncated)) => (error, Some(session)),
                Err(error) => (error, None),
            },
        };
        let mut variables = signature.variables.clone();
        variables.error = error.code().unwrap_or_default();
        variables.other = match error {
            TsigError::BadTime => time_bytes(now).into(),
            _ => Vec::new(),
        };
        Err(Rejection {
            error,
            reply: error.code().map(|_| Box::new((variables, session))),
        })
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How many bytes signing adds to a message.
    pub fn overhead(&self) -> usize {
        const FIXED_FIELDS: usize = 26;
        let mac = self.key.secret.algorithm().digest_algorithm().output_len();
        self.key.name.wire().len() + self.key.algorithm.wire().len() + mac + FIXED_FIELDS
    }

    pub fn sign(&mut self, message: &mut Vec<u8>, now: u64) {
        let variables = Variables {
            key: self.key.name.clone(),
            algorithm: self.key.algorithm.clone(),
            time: now,
            fudge: FUDGE_SECONDS,
            error: 0,
            other: Vec::new(),
        };
        self.sign_with(&variables, message);
    }

    /// Checks the next reply. An unsigned one is trusted only once [`Self::is_settled`].
    pub fn verify(&mut self, reply: &Message<'_>, now: u64) -> Result<(), TsigError> {
        match &reply.signature() {
            Some(signature) => self.check(signature, now),
            None if self.is_streaming() && self.unsigned < MAX_UNSIGNED => {
                self.unsigned += 1;
                self.digest.update(reply.bytes);
                Ok(())
            }
            None => Err(TsigError::Unsigned),
        }
    }

    /// Whether a signature covers every message so far.
    pub fn is_settled(&self) -> bool {
        self.unsigned == 0
    }

    /// Whether the request and its first reply are behind us.
    fn is_streaming(&self) -> bool {
        self.signed >= 2
    }

    fn sign_with(&mut self, variables: &Variables, message: &mut Vec<u8>) {
        let mac = self.mac(message, variables);
        variables.append(mac.as_ref(), message);
        self.continue_from(mac.as_ref());
    }

    /// In the order of section 5.2: key, MAC, time, truncation.
    fn check(&mut self, signature: &Signature<'_>, now: u64) -> Result<(), TsigError> {
        let Signature { variables, mac, .. } = signature;
        if variables.key != self.key.name || variables.algorithm != self.key.algorithm {
            return Err(TsigError::BadKey);
        }
        let whole = self.mac(&signature.signed_message(), variables);
        let whole = whole.as_ref();
        let expected = whole.get(..mac.len());
        // An empty MAC is a wrong one; other lengths may be below what any key permits.
        let expected = expected.filter(|_| mac.is_empty() || mac.len() >= whole.len() / 2);
        let expected = expected.ok_or(TsigError::Malformed)?;
        // Comparing MACs of the two takes the same time wherever they differ.
        let blinded = hmac::sign(&self.key.secret, mac);
        if mac.is_empty() || hmac::verify(&self.key.secret, expected, blinded.as_ref()).is_err() {
            return Err(TsigError::BadSignature);
        }
        self.continue_from(mac);
        if now.abs_diff(variables.time) > variables.fudge.into() {
            return Err(TsigError::BadTime);
        }
        if mac.len() < whole.len() {
            return Err(TsigError::Truncated);
        }
        Ok(())
    }

    fn mac(&self, message: &[u8], variables: &Variables) -> hmac::Tag {
        let mut digest = self.digest.clone();
        digest.update(message);
        digest.update(&match self.is_streaming() {
            true => variables.timers(),
            false => variables.all(),
        });
        digest.sign()
    }

    fn continue_from(&mut self, mac: &[u8]) {
        self.digest = hmac::Context::with_key(&self.key.secret);
        self.digest.update(&counted(mac));
        self.signed += 1;
        self.unsigned = 0;
    }
}

/// Why a request's signature is not accepted.
pub struct Rejection {
    pub error: TsigError,
    reply: Option<Box<(Variables, Option<Session>)>>,
}

impl Rejection {
    /// Adds the TSIG record that tells the client.
    pub fn append_to(self, reply: &mut Vec<u8>) {
        match self.reply.map(|reply| *reply) {
            Some((variables, Some(mut session))) => session.sign_with(&variables, reply),
            Some((variables, None)) => variables.append(&[], reply),
            None => {}
        }
    }
}

/// Seconds since 1970.
pub fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |elapsed| elapsed.as_secs())
}
