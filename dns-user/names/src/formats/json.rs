//! JSON within the limits, with line numbers, and with errors that never quote the text.

use std::borrow::Cow;

use anyhow::Result;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::error::Category;

use super::{Collector, text::opening_lines};
use crate::limits;

/// Whether the text is a JSON object, maybe after some stray lines, and has this key somewhere.
pub(super) fn has_key(text: &str, key: &str) -> bool {
    const STRAY_LINES: usize = 10;
    let mut lines = opening_lines(text).take(STRAY_LINES);
    lines.any(|line| line.starts_with('{')) && text.contains(&format!("\"{key}\""))
}

/// `producer` is the command whose output this should be.
pub(super) fn parse<'a, T: Deserialize<'a>>(
    text: &'a str,
    producer: &str,
    out: &mut Collector<'_>,
) -> Result<T> {
    if let Some(line) = line_nested_too_deep(text) {
        out.move_to(line);
        return Err(out.error(format_args!(
            "the JSON is nested deeper than the limit of {} levels",
            limits::NESTING_DEPTH
        )));
    }
    serde_json::from_str(text).map_err(|error| {
        let cause = match error.classify() {
            // Only these messages repeat the input.
            Category::Data => format!("unexpected content at column {}", error.column()),
            Category::Eof => "the JSON is cut short".to_owned(),
            Category::Syntax | Category::Io => format!("the JSON is malformed: {error}"),
        };
        out.move_to(error.line());
        out.error(format_args!(
            "{cause}; save the output of `{producer}` again"
        ))
    })
}

/// serde_json does not count the levels of the values that it skips.
pub fn line_nested_too_deep(text: &str) -> Option<usize> {
    let (mut depth, mut line, mut is_in_string) = (0usize, 1, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => line += 1,
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if is_in_string => {}
            b'[' | b'{' if depth == limits::NESTING_DEPTH => return Some(line),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// A value that should be a string. One that is not spoils only its own entry.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Text<'a> {
    String(#[serde(borrow)] Cow<'a, str>),
    /// How Ansible writes a string that came from a plugin.
    Marked {
        #[serde(rename = "__ansible_unsafe")]
        text: String,
    },
    Other(IgnoredAny),
}

impl Text<'_> {
    pub fn get(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text.trim()),
            Self::Marked { text } => Some(text.trim()),
            Self::Other(_) => None,
        }
    }
}

/// Finds the lines of strings that were borrowed from a document.
pub(super) struct Lines<'a> {
    document: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub fn new(document: &'a str) -> Self {
        Self {
            document: document.as_bytes(),
            offset: 0,
            line: 1,
        }
    }

    /// Counts on from the previous string. 0 for one that comes earlier, or had to be copied.
    pub fn of(&mut self, text: &Text<'_>) -> usize {
        let start = self.document.as_ptr().addr();
        let offset = text
            .get()
            .and_then(|t| t.as_ptr().addr().checked_sub(start));
        let Some(passed) = offset.and_then(|offset| self.document.get(self.offset..offset)) else {
            return 0;
        };
        self.offset += passed.len();
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.line
    }
}
