//! Hands a TOML file to serde types, and notes each problem with its line.
//!
//! toml's own deserializer stops at the first problem and quotes values, which may be secrets.

mod deserializer;

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    fmt::Display,
    path::Path,
    ptr, slice,
};

use dns_names::formats::encoding_hint;
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use self::deserializer::Error;

const MAX_PROBLEMS: usize = 100;

/// `check` sees the top table first. The error has a line for each problem.
pub fn read<T: DeserializeOwned>(path: &Path, text: &str, check: fn(&Node)) -> anyhow::Result<T> {
    let describe = |offset: usize, problem: &str| {
        let line = 1 + text.bytes().take(offset).filter(|&b| b == b'\n').count();
        format!("{}:{line}: {problem}", path.display())
    };
    let table = DeTable::parse(text).map_err(|error| {
        // Only the message: the full error quotes the line.
        let offset = error.span().map_or(0, |span| span.start);
        let hint = lookalike_hint(text, offset).unwrap_or_default();
        anyhow::anyhow!(describe(
            offset,
            &format!("not valid TOML: {}{hint}", error.message())
        ))
    })?;
    let findings = Findings::default();
    let top = Node {
        key: String::new(),
        value: &Spanned::new(table.span(), DeValue::Table(table.into_inner())),
        directory: path.parent().unwrap_or(Path::new("")),
        findings: &findings,
    };
    check(&top);
    // serde stops at a faulty value, so each further round goes without one more of them.
    let result = (0..MAX_PROBLEMS).find_map(|_| T::deserialize(&top).ok());
    let problems = findings.problems.take();
    let lines = problems
        .iter()
        .take(MAX_PROBLEMS)
        .map(|(at, problem)| describe(*at, problem));
    let result = result.filter(|_| problems.is_empty());
    result.ok_or_else(|| anyhow::anyhow!(Vec::from_iter(lines).join("\n")))
}

/// Text that is pasted from a document brings blanks and quotes that only look right.
fn lookalike_hint(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |end| end + 1);
    let line = text.get(start..)?.lines().next()?;
    let is_lookalike = |c: &char| {
        (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{2018}'..='\u{201f}' | '\u{fffd}')
    };
    let (code, hint) = (
        u32::from(line.chars().find(is_lookalike)?),
        encoding_hint(line),
    );
    Some(format!(
        "; the line holds U+{code:04X}, so retype its blanks and quotes{hint}"
    ))
}

#[derive(Default)]
struct Findings {
    /// Each with its offset in the text.
    problems: RefCell<BTreeSet<(usize, String)>>,
    /// The addresses of the values that serde is not shown.
    hidden: RefCell<HashSet<usize>>,
}

/// A value in the file.
#[derive(Clone)]
pub struct Node<'a> {
    /// With the names of the tables around it, as in `soa.retry`.
    key: String,
    pub value: &'a Spanned<DeValue<'a>>,
    directory: &'a Path,
    findings: &'a Findings,
}

impl<'a> Node<'a> {
    fn child(&self, key: &str, value: &'a Spanned<DeValue<'a>>) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        let key = format!("{}{dot}{}", self.key, key.escape_debug());
        Self {
            key,
            value,
            ..*self
        }
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        Some(self.child(key, self.value.get_ref().get(key)?))
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.value.get_ref().as_table().into_iter().flatten();
        Vec::from_iter(
            entries.map(|(key, value)| (&**key.get_ref(), self.child(key.get_ref(), value))),
        )
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let items = match self.value.get_ref() {
            DeValue::Array(items) => items,
            _ => slice::from_ref(self.value),
        };
        Vec::from_iter(items.iter().map(|value| Self {
            value,
            ..self.clone()
        }))
    }

    pub fn text(&self) -> Result<&'a str, Error> {
        let text = self.as_kind("text in quotes", DeValue::as_str)?;
        match encoding_hint(text) {
            "" => Ok(text),
            hint => Err(Error::Cause(format!("it has lost a character{hint}"))),
        }
    }

    pub fn refuse(&self, cause: impl Display) {
        self.note(format!("{}: {cause}", self.key));
        self.hide();
    }

    /// Refuses a key of this table that is absent or an empty list.
    pub fn require(&self, key: &str) {
        const CAUSE: &str = "this key needs a value";
        match self.get(key) {
            None => self.note(format!("{}.{key}: {CAUSE}", self.key)),
            Some(list) if list.items().is_empty() => list.refuse(CAUSE),
            Some(_) => {}
        }
    }

    fn note(&self, problem: String) {
        let mut problems = self.findings.problems.borrow_mut();
        problems.insert((self.value.span().start, problem));
    }

    fn hide(&self) {
        self.findings.hidden.borrow_mut().insert(self.address());
    }

    fn is_shown(&self) -> bool {
        !self.findings.hidden.borrow().contains(&self.address())
    }

    fn address(&self) -> usize {
        ptr::from_ref(self.value).addr()
    }

    /// The value as `cast` gives it, or the error that it is not of this `kind`.
    fn as_kind<T>(&self, kind: &str, cast: fn(&'a DeValue<'a>) -> Option<T>) -> Result<T, Error> {
        let value = self.value.get_ref();
        let found = value.type_str();
        cast(value)
            .ok_or_else(|| Error::Cause(format!("expected {kind}, but this is of type {found}")))
    }

    /// Notes an error as this value's, unless it is that of a value within.
    fn locate(&self, error: Error) -> Error {
        match error {
            Error::Cause(cause) => self.refuse(cause),
            Error::Missing(key) => {
                self.require(key);
                self.hide();
            }
            Error::Noted => {}
        }
        Error::Noted
    }
}
