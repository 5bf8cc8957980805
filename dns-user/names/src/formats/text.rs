//! Text as editors and spreadsheets save it.

use std::{borrow::Cow, fmt, mem};

use anyhow::{Result, bail};
use dns_wire::Name;
use memchr::{memchr, memchr_iter, memmem};

use crate::text::join;

/// A byte-order mark, which joining files leaves anywhere; a zero-width space; DOS's end of file.
const INVISIBLE: [&str; 3] = ["\u{feff}", "\u{200b}", "\u{1a}"];

/// Decodes UTF-8, or UTF-16 with its mark, into text whose lines end in `\n`. A stray byte becomes
/// U+FFFD, which does no harm in a comment. Clean UTF-8 is not copied.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (mut text, ..) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = memchr(0, text.as_bytes()) {
        let line = text[..at].split('\n').count();
        bail!(
            "line {line} has a NUL byte, so the file is binary, damaged, UTF-32, or UTF-16 without \
             a byte-order mark; save it as UTF-8, or if it is a workbook, save the sheet as CSV"
        );
    }
    if memchr(b'\r', text.as_bytes()).is_some() {
        // Converting to CRLF twice doubles the CR.
        let joined = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
        text = joined.replace('\r', "\n").into();
    }
    for invisible in INVISIBLE {
        if memmem::find(text.as_bytes(), invisible.as_bytes()).is_some() {
            text = text.replace(invisible, "").into();
        }
    }
    Ok(text)
}

/// What to add to a message about `text`: nothing, unless [`decode`] has replaced a byte in it.
pub fn encoding_hint(text: &str) -> &'static str {
    match text.contains(char::REPLACEMENT_CHARACTER) {
        true => " (some bytes are neither UTF-8 nor UTF-16; save the file as UTF-8)",
        false => "",
    }
}

/// The network `HSN 0` as a part of a host name: `hsn-0`.
pub fn network_label(network: &str) -> String {
    let words = network.split(|c: char| !c.is_ascii_alphanumeric());
    join(words.filter(|word| !word.is_empty()), "-").to_ascii_lowercase()
}

/// `<node>-<interface>`. The dot of a VLAN device and the colon of an alias device become hyphens.
pub(super) fn interface_name(node: &Name, interface: &str) -> Option<Name> {
    let suffix = format!("-{}", interface.trim().replace(['.', ':'], "-"));
    affixed(node, "", &suffix)
}

/// The node's name with text around its first label, if that is a host name.
pub(super) fn affixed(node: &Name, prefix: &str, suffix: &str) -> Option<Name> {
    let label = [prefix.as_bytes(), node.first_label(), suffix.as_bytes()].concat();
    Name::domain(&node.with_first_label(&label).ok()?.to_string()).ok()
}

/// Each line with its number, counted from 1.
pub(super) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    (1..).zip(ends.scan(0, |start, end| {
        Some(&text[mem::replace(start, end + 1)..end])
    }))
}

/// The first lines that are neither blank nor comments, trimmed: enough to tell a format by.
pub(super) fn opening_lines(text: &str) -> impl Iterator<Item = &str> {
    const ENOUGH: usize = 1000;
    let lines = text.split('\n').map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
        .take(ENOUGH)
}

pub(super) fn is_only_comments(text: &str) -> bool {
    // A row whose first cell is empty starts with a semicolon too, but is followed by more.
    let is_row = |line: &str| line.starts_with(';') && line.trim_matches(';').contains(';');
    opening_lines(text).next().is_none() && !text.split('\n').any(is_row)
}

/// Where the first `"` is that no backslash escapes.
pub(super) fn closing_quote(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c| {
        let ends = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    })
}

/// Input for a message: in quotes, escaped, and short.
pub(super) fn quoted(text: &str) -> impl fmt::Display {
    const SHOWN: usize = 80;
    fmt::from_fn(move |f| match text.char_indices().nth(SHOWN) {
        Some((end, _)) => write!(f, "{:?}...", &text[..end]),
        None => write!(f, "{text:?}"),
    })
}
