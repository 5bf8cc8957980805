//! What goes over the control socket. No I/O.
//!
//! A connection carries one request and then replies up to `done` or `failed`, each a line of JSON.

use anyhow::{Context, Result, ensure};
use dns_names::{edits, export};
use serde::{Deserialize, Serialize};

use crate::status::Status;

/// Rises when a request or a reply changes its meaning, but not when one is added.
const VERSION: u32 = 1;

/// Room for an import of the most names that can be served.
pub const MAX_REQUEST_BYTES: usize = dns_names::limits::SOURCE_BYTES as usize;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Edit(edits::Request),
    Reload {
        force: bool,
    },
    Detach,
    ListHosts {
        json: bool,
    },
    ListRecords {
        json: bool,
    },
    Export(export::Request),
    Explain {
        subject: String,
    },
    Trace,
    /// For `doctor`. The output is JSON.
    AuditPointers,
    /// From `serve --replace`. After `done`, the connection carries the handover.
    Replace,
    /// The output is the file, in base64.
    Backup,
    Restore {
        /// In base64.
        file: String,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// Lets the client tell a busy daemon from a stopped one.
    Working,
    Status(Box<Status>),
    /// A piece of the result.
    Output(String),
    /// Something that the administrator should know besides.
    Note(String),
    Done,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    request: T,
}

impl Request {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let line = line(&Envelope {
            version: VERSION,
            request: self,
        })?;
        check_size(line.len())?;
        Ok(line)
    }

    pub fn decode(line: &[u8]) -> Result<Self> {
        check_size(line.len())?;
        // The version comes first, since another version's request may not parse.
        let Envelope::<serde::de::IgnoredAny> { version, .. } =
            serde_json::from_slice(line).context("the request is malformed")?;
        ensure!(
            version == VERSION,
            "the command speaks version {version} of the control protocol and the daemon version \
             {VERSION}; restart the daemon after an upgrade"
        );
        let envelope: Envelope<Self> = serde_json::from_slice(line)
            .context("the daemon does not know this request; restart it after an upgrade")?;
        Ok(envelope.request)
    }

    pub fn changes_something(&self) -> bool {
        matches!(
            self,
            Self::Edit(_) | Self::Restore { .. } | Self::Reload { .. } | Self::Detach
        )
    }
}

impl Reply {
    pub fn encode(&self) -> Result<Vec<u8>> {
        line(self)
    }

    pub fn decode(line: &[u8]) -> Result<Self> {
        serde_json::from_slice(line)
            .context("the daemon's reply is not understood; restart it after an upgrade")
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_REQUEST_BYTES,
        "the request is larger than the limit of {} MiB; split it",
        MAX_REQUEST_BYTES >> 20
    );
    Ok(())
}

fn line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_one_line_whatever_it_holds() {
        let text = "two\nlines";
        let line = Request::Explain {
            subject: text.into(),
        }
        .encode()
        .unwrap();
        assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
        let decoded = Request::decode(&line).unwrap();
        assert!(matches!(decoded, Request::Explain { subject } if subject == text));
    }

    #[test]
    fn another_version_is_named_even_if_its_request_is_unknown() {
        let error = Request::decode(br#"{"request":{"new":1},"version":2}"#).unwrap_err();
        assert!(error.to_string().contains("version 2"), "{error}");
    }

    #[test]
    fn truncated_and_deeply_nested_requests_are_errors() {
        let line = Request::Reload { force: true }.encode().unwrap();
        for length in 0..line.len() - 1 {
            assert!(Request::decode(&line[..length]).is_err());
        }
        let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
        let deep = format!(r#"{{"version":1,"request":{open}{close}}}"#);
        assert!(Request::decode(deep.as_bytes()).is_err());
    }
}
