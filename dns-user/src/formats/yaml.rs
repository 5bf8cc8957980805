//! YAML within the limits, with errors that never quote the text: it may hold passwords.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, budget::BudgetBreach};

use crate::limits;

/// Allows some dozens of keys for each of a million nodes.
const MAX_VALUES: usize = 64_000_000;
/// The values that all aliases together may stand for.
const MAX_ALIASED_VALUES: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct YamlError {
    /// 0 if it is not known.
    pub line: usize,
    cause: String,
}

/// Whether some line starts with one of these keys.
pub fn has_key(text: &str, keys: &[&str]) -> bool {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.any(|(key, _)| keys.contains(&key.trim().trim_matches(['"', '\''])))
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: limits::NESTING_DEPTH,
            max_events: MAX_VALUES,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: limits::SOURCE_BYTES as usize,
            max_aliases: MAX_ALIASED_VALUES,
            max_merge_keys: MAX_ALIASED_VALUES,
            // One anchor that every node refers to is ordinary.
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: MAX_ALIASED_VALUES,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| YamlError {
        line: error.location().map_or(0, |at| at.line() as usize),
        cause: cause(&error),
    })
}

fn cause(error: &Error) -> String {
    match error {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => format!(
            "the YAML is nested deeper than the limit of {} levels",
            limits::NESTING_DEPTH
        ),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            "the YAML is past the limit on its values, anchors and aliases".into()
        }
        Error::AliasError { .. } => {
            "a YAML alias stands for the wrong kind of value, or for more than the limit".into()
        }
        Error::DuplicateMappingKey { .. } => "a key is given twice; remove one".into(),
        Error::MultipleDocuments { .. } => "there are several YAML documents; keep one".into(),
        Error::UnknownAnchor { .. } => "a YAML alias has no anchor; quote a leading `*`".into(),
        Error::ExternalMessage { .. } | Error::Eof { .. } => {
            "the YAML is malformed; check the indentation (no tabs), colons and quotes".into()
        }
        _ => "a YAML value is not of the kind expected here; check the indentation".into(),
    }
}
