//! Splits master-file text (RFC 1035 section 5.1) into entries of tokens.
//!
//! hickory's parser stops at the first fault and gives no line numbers, so it cannot serve here.

/// Far more than the longest record needs.
const MAX_TOKENS: usize = 1 << 16;

/// A word or a quoted string, with its escapes still in it.
#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
}

/// A record or a directive: one line, or several in parentheses.
pub struct Entry<'a> {
    pub line: usize,
    /// An indented record belongs to the previous owner.
    pub is_indented: bool,
    pub tokens: Vec<Token<'a>>,
    pub fault: Option<SyntaxError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("a quote is never closed")]
    OpenQuote,
    #[error("a parenthesis is never closed")]
    OpenParenthesis,
    #[error("a parenthesis is closed that was never opened")]
    StrayParenthesis,
    #[error("the record has more than {MAX_TOKENS} fields")]
    TooLong,
}

pub struct Entries<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Entries<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            line: 1,
        }
    }

    fn entry(&mut self) -> Entry<'a> {
        let mut entry = Entry {
            line: self.line,
            is_indented: self.rest.starts_with(char::is_whitespace),
            tokens: Vec::new(),
            fault: None,
        };
        let mut is_grouped = false;
        while let Some(next) = self.rest.chars().next() {
            match next {
                '\n' => {
                    self.take(1);
                    self.line += 1;
                    if !is_grouped {
                        break;
                    }
                }
                // Zone files have no `#` comments, but people write them and no entry starts so.
                ';' | '#' if next == ';' || entry.tokens.is_empty() => {
                    self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
                }
                '(' | ')' => {
                    self.take(1);
                    match (next, is_grouped) {
                        ('(', true) => break,
                        (')', false) => entry.fault = Some(SyntaxError::StrayParenthesis),
                        _ => is_grouped = !is_grouped,
                    }
                }
                _ if next.is_whitespace() => {
                    self.take(next.len_utf8());
                }
                _ => match self.token() {
                    Ok(token) if entry.tokens.len() < MAX_TOKENS => entry.tokens.push(token),
                    Ok(_) => entry.fault = Some(SyntaxError::TooLong),
                    Err(fault) => entry.fault = Some(fault),
                },
            }
        }
        if is_grouped {
            entry.fault = Some(SyntaxError::OpenParenthesis);
        }
        entry
    }

    fn token(&mut self) -> Result<Token<'a>, SyntaxError> {
        let is_quoted = self.skip_quote();
        let mut is_escaped = false;
        let end = self.rest.find(|c: char| {
            let is_delimiter = match is_quoted {
                true => c == '"',
                false => c.is_whitespace() || matches!(c, ';' | '(' | ')' | '"'),
            };
            let ends = c == '\n' || (is_delimiter && !is_escaped);
            is_escaped = c == '\\' && !is_escaped;
            ends
        });
        let text = self.take(end.unwrap_or(self.rest.len()));
        if is_quoted && !self.skip_quote() {
            return Err(SyntaxError::OpenQuote);
        }
        Ok(Token { text, is_quoted })
    }

    fn skip_quote(&mut self) -> bool {
        let after = self.rest.strip_prefix('"');
        after.map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        while !self.rest.is_empty() {
            let entry = self.entry();
            if !entry.tokens.is_empty() || entry.fault.is_some() {
                return Some(entry);
            }
        }
        None
    }
}
