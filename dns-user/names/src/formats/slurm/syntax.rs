//! The lines and pairs of Slurm's configuration files.

use std::iter;

use crate::formats::text::numbered_lines;

pub fn is_any(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| known.eq_ignore_ascii_case(key))
}

pub fn included(line: &str) -> Option<&str> {
    let (word, path) = line.trim().split_once(char::is_whitespace)?;
    is_any(word, &["Include"]).then(|| path.trim().trim_matches('"'))
}

/// Lines without their comments and joined where they end in `\`, each with its first number.
pub fn logical_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = numbered_lines(text);
    iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        let mut joined = String::new();
        while append_content(line, &mut joined) {
            line = lines.next().map_or("", |(_, line)| line);
        }
        Some((number, joined))
    })
}

/// Returns whether the line is continued.
fn append_content(line: &str, joined: &mut String) -> bool {
    let mut chars = line.chars();
    while let Some(c) = chars.next().filter(|&c| c != '#') {
        let rest = chars.as_str();
        match c {
            '\\' if rest.starts_with(['#', '\\']) => joined.extend(chars.next()),
            '\\' if rest.trim_start().chars().next().is_none_or(|c| c == '#') => return true,
            _ => joined.push(c),
        }
    }
    false
}

/// The `Key=value` pairs of a line.
pub struct Pairs<'a>(pub &'a str);

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a str, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        let (before, rest) = self.0.split_once('=')?;
        let (key, rest) = (before.split_whitespace().last()?, rest.trim_start());
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let bare = || rest.split_once(char::is_whitespace);
        let (value, rest) = quoted.or_else(bare).unwrap_or((rest, ""));
        self.0 = rest;
        Some((key, value))
    }
}
