//! The syntax that named.conf and dhcpd.conf share: statements, blocks in braces, and `include`.
//!
//! Both files hold secrets, so no message quotes them.

mod lexer;

use std::path::Path;

use anyhow::Result;

pub use self::lexer::{Dialect, Word};
use self::lexer::{Token, Tokens};
use super::{Collector, ansible};
use crate::limits;

/// Far more than the longest statement needs.
const MAX_WORDS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Statement(&'a [Word<'a>]),
    /// With the words before the brace.
    Open(&'a [Word<'a>]),
    Close,
}

/// Hands each event of `text` and of its includes to `visit`, with `out` at its place.
pub fn read(
    text: &str,
    dialect: Dialect,
    out: &mut Collector<'_>,
    visit: &mut dyn FnMut(Event<'_>, &mut Collector<'_>) -> Result<()>,
) -> Result<()> {
    Reader { dialect, visit }.read(text, 0, out)
}

/// Whether `is_wanted` holds for one of the first events outside all blocks.
pub fn opens_with(text: &str, dialect: Dialect, mut is_wanted: impl FnMut(Event) -> bool) -> bool {
    const ENOUGH: usize = 5000;
    let (mut words, mut depth, mut last_line) = (Vec::new(), 0usize, None);
    for token in Tokens::new(text, dialect).take(ENOUGH) {
        let starts_line = last_line.replace(token.0) != Some(token.0);
        let event = match token {
            // A comment, as zone files and INI have them.
            (_, Token::Semicolon) if starts_line && depth == 0 => break,
            (_, Token::Word(word)) => {
                words.push(word);
                continue;
            }
            (_, Token::Semicolon) => Event::Statement(&words),
            (_, Token::Open) => Event::Open(&words),
            (_, Token::Close) => Event::Close,
            (_, Token::Unclosed(_)) => break,
        };
        if depth == 0 && is_wanted(event) {
            // Its variables may hold a piece of such a file.
            return !(ansible::FORMAT.detect)(text);
        }
        match event {
            Event::Open(_) => depth += 1,
            Event::Close => depth = depth.saturating_sub(1),
            Event::Statement(_) => {}
        }
        words.clear();
    }
    false
}

/// Whether there is nothing but comments of any of the three styles.
pub fn is_blank(text: &str) -> bool {
    Tokens::new(text, Dialect::Named).next().is_none()
}

/// Whether a brace comes first after such comments.
pub fn starts_with_brace(text: &str) -> bool {
    let first = Tokens::new(text, Dialect::Named).next();
    matches!(first, Some((_, Token::Open)))
}

/// The file that an `include` statement names.
pub fn included<'a>(words: &[Word<'a>]) -> Option<&'a str> {
    match words {
        [keyword, file] if keyword.is("include") && file.is_quoted => Some(file.text),
        _ => None,
    }
}

struct Reader<'a> {
    dialect: Dialect,
    visit: &'a mut dyn FnMut(Event<'_>, &mut Collector<'_>) -> Result<()>,
}

impl Reader<'_> {
    /// `depth` blocks of other files are open around this one.
    fn read(&mut self, text: &str, depth: usize, out: &mut Collector<'_>) -> Result<()> {
        let (mut words, mut open_lines) = (Vec::new(), Vec::new());
        for (line, token) in Tokens::new(text, self.dialect) {
            if words.is_empty() {
                out.move_to(line);
            }
            let depth = depth + open_lines.len();
            match token {
                Token::Word(_) if words.len() == MAX_WORDS => {
                    return Err(out.error(format_args!(
                        "the statement is longer than the limit of {MAX_WORDS} words"
                    )));
                }
                Token::Word(word) => {
                    words.push(word);
                    continue;
                }
                Token::Semicolon => self.statement(&words, depth, out)?,
                Token::Open if depth == limits::NESTING_DEPTH => {
                    return Err(out.error(format_args!(
                        "blocks are nested deeper than the limit of {depth} levels"
                    )));
                }
                Token::Open => {
                    open_lines.push(line);
                    (self.visit)(Event::Open(&words), out)?;
                }
                Token::Close => {
                    // The last field of dhcpd's `option x code 1 = { text }` has no semicolon.
                    self.statement(&words, depth, out)?;
                    out.move_to(line);
                    if open_lines.pop().is_none() {
                        return Err(out.error("a brace is closed that was never opened"));
                    }
                    (self.visit)(Event::Close, out)?;
                }
                Token::Unclosed(what) => {
                    out.move_to(line);
                    return Err(out.error(format_args!("a {what} is never closed")));
                }
            }
            words.clear();
        }
        if let Some(line) = open_lines.pop() {
            out.move_to(line);
            return Err(out.error("a brace is never closed"));
        }
        match words.is_empty() {
            true => Ok(()),
            false => Err(missing_semicolon(out)),
        }
    }

    fn statement(&mut self, words: &[Word], depth: usize, out: &mut Collector<'_>) -> Result<()> {
        match included(words) {
            Some(file) => self.include(Path::new(file), depth, out),
            None if words.windows(2).any(|pair| included(pair).is_some()) => {
                Err(missing_semicolon(out))
            }
            None if words.is_empty() => Ok(()),
            None => (self.visit)(Event::Statement(words), out),
        }
    }

    fn include(&mut self, file: &Path, depth: usize, out: &mut Collector<'_>) -> Result<()> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // It has no names, and only the server that it is for may read it.
        if name.ends_with(".key") || name.ends_with(".keys") {
            return Ok(());
        }
        let pattern = name.split_once('*');
        let Some((start, end)) = pattern.filter(|_| self.dialect == Dialect::Named) else {
            return out.include(file, |text, out| self.read(text, depth, out));
        };
        for entry in out.list(file.parent().unwrap_or(file))? {
            let rest = entry.name.strip_prefix(start);
            if entry.is_ordinary_file() && rest.is_some_and(|rest| rest.ends_with(end)) {
                out.include(&entry.path, |text, out| self.read(text, depth, out))?;
            }
        }
        Ok(())
    }
}

/// The statement that it runs into would be lost unnoticed, so the file fails.
pub fn missing_semicolon(out: &Collector<'_>) -> anyhow::Error {
    out.error("a semicolon is missing after the statement that starts here")
}
