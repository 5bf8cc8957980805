//! Text as editors and spreadsheets save it.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail};

/// A byte-order mark, which joining files leaves anywhere; a zero-width space; DOS's end of file.
const INVISIBLE: [&str; 3] = ["\u{feff}", "\u{200b}", "\u{1a}"];

/// Decodes UTF-8, UTF-16 or Latin-1 into text whose lines end in `\n`. Clean UTF-8 is not copied.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let mut text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            bail!("the text is UTF-32; save it as UTF-8")
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, _, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!("this is a workbook or an archive, not text; save the sheet as CSV")
        }
        _ => str::from_utf8(bytes).map_or_else(|_| utf8_or_latin1(bytes).into(), Cow::Borrowed),
    };
    if let Some((before, _)) = text.split_once('\0') {
        let line = before.split('\n').count();
        bail!("line {line} has a NUL byte, so the file is binary or damaged");
    }
    if text.contains('\r') {
        // Converting to CRLF twice doubles the CR.
        let joined = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
        text = joined.replace('\r', "\n").into();
    }
    for invisible in INVISIBLE {
        if text.contains(invisible) {
            text = text.replace(invisible, "").into();
        }
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let damaged = || anyhow!("the UTF-16 text is damaged or cut short; save it as UTF-8");
    let (pairs, []) = bytes.as_chunks() else {
        return Err(damaged());
    };
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.map_err(|_| damaged())
}

/// One file may hold both, after two people have edited it.
fn utf8_or_latin1(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text
}

/// Each line with its number, counted from 1.
pub(super) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.split('\n'))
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

/// Input for a message: in quotes, escaped, and short.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    let shown: String = text.chars().take(SHOWN).collect();
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    format!("{shown:?}{ellipsis}")
}
