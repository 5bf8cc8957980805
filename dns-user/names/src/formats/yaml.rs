//! YAML within the limits, with errors that never quote the text: it may hold passwords.

use std::thread;

use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, budget::BudgetBreach};

use crate::limits;

/// Allows some dozens of keys for each of a million nodes.
const MAX_VALUES: usize = 64_000_000;
/// The values that all aliases together may stand for.
const MAX_ALIASED_VALUES: usize = 4_000_000;

/// The parser recurses, and the deepest nesting allowed can overflow a thread's usual stack.
const STACK_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct YamlError {
    /// 0 if it is not known.
    pub line: usize,
    cause: String,
}

/// Whether the top-level mapping has one of these keys. The rest may be malformed.
pub fn has_key(text: &str, keys: &[&str]) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut found = keyed_lines(text).map(|(key, _)| key).peekable();
    let top = found.peek().map_or(0, |key| indent(key));
    found.any(|key| indent(key) <= top && keys.contains(&key.trim().trim_matches(['"', '\''])))
}

/// The lines that have a colon and are no comments, split there. Every file is searched for these,
/// so the other lines are passed over without a look.
pub(super) fn keyed_lines(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = std::iter::from_fn(move || {
        let (before, after) = text.split_at(memchr::memchr(b':', text.as_bytes())?);
        let value;
        (value, text) = after[1..].split_once('\n').unwrap_or((&after[1..], ""));
        Some((before.rsplit('\n').next()?, value))
    });
    lines.filter(|(key, _)| !key.trim_start().starts_with('#'))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Strict,
    Python,
}

pub fn parse<T: DeserializeOwned + Send>(text: &str) -> Result<T, YamlError> {
    parse_as(text, Dialect::Strict)
}

/// Takes all that PyYAML does: `T` is given repeated keys, and doubtful scalars as text.
pub(super) fn parse_as_python<T: DeserializeOwned + Send>(text: &str) -> Result<T, YamlError> {
    parse_as(text, Dialect::Python)
}

fn parse_as<T: DeserializeOwned + Send>(text: &str, dialect: Dialect) -> Result<T, YamlError> {
    // Copying from a web page leaves no-break spaces, which YAML does not take for blanks.
    let blanked = text.contains('\u{a0}').then(|| text.replace('\u{a0}', " "));
    let text = blanked.as_deref().unwrap_or(text);
    let failed = |cause: String| YamlError { line: 0, cause };
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK_BYTES);
        let parser = parser.spawn_scoped(scope, || parse_within_limits(text, dialect));
        let parser = parser.map_err(|error| failed(format!("cannot start a thread: {error}")))?;
        parser
            .join()
            .map_err(|_| failed("the YAML parser failed".into()))?
    })
}

fn parse_within_limits<T: DeserializeOwned>(text: &str, dialect: Dialect) -> Result<T, YamlError> {
    let mut options = serde_saphyr::options! {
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
    if dialect == Dialect::Python {
        options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
        options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
        options.leading_zero_numbers_as_strings = true;
        options.ignore_binary_tag_for_string = true;
        options.null_as_string = true;
        options.strict_booleans = true;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| YamlError {
        line: error.location().map_or(0, |at| at.line() as usize),
        cause: cause(&error),
    })
}

fn cause(error: &Error) -> String {
    let too_deep = || {
        format!(
            "the YAML is nested deeper than the limit of {} levels",
            limits::NESTING_DEPTH
        )
    };
    match error {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep(),
        // The scanner looks ahead through brackets, and may stop before the budget is asked.
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep(),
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
