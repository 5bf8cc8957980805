//! Walks a TOML table, and notes each problem with its line so that one run reports them all.

use std::{
    cell::RefCell,
    fmt::Display,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{secrets, values};

type Value<'a> = Spanned<DeValue<'a>>;

/// The longest TTL (RFC 2181 section 8). Other times share the bound, so that sums cannot overflow.
pub const MAX_SECONDS: u32 = i32::MAX as u32;

pub struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    /// Each with its offset in the text.
    problems: RefCell<Vec<(usize, String)>>,
}

impl<'a> Document<'a> {
    /// Hands the top table to `read`. The error has a line for each problem.
    pub fn read<T>(
        path: &'a Path,
        text: &'a str,
        read: impl FnOnce(&mut Section<'_>) -> T,
    ) -> anyhow::Result<T> {
        let problems = RefCell::default();
        let document = Self {
            path,
            text,
            problems,
        };
        let result = match DeTable::parse(text) {
            Ok(table) => Some(Section::visit(
                &document,
                String::new(),
                0,
                table.get_ref(),
                read,
            )),
            Err(error) => {
                // Only the message: the full error quotes the line, which may hold a secret.
                let offset = error.span().map_or(0, |span| span.start);
                let hint = lookalike_hint(text, offset).unwrap_or_default();
                document.note(offset, format!("not valid TOML: {}{hint}", error.message()));
                None
            }
        };
        let mut problems = document.problems.take();
        problems.sort_by_key(|&(offset, _)| offset);
        let lines: Vec<_> = problems.iter().map(|p| document.describe(p)).collect();
        (result.filter(|_| lines.is_empty())).ok_or_else(|| anyhow::anyhow!(lines.join("\n")))
    }

    fn note(&self, offset: usize, problem: String) {
        const MOST: usize = 100;
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MOST {
            problems.push((offset, problem));
        }
    }

    fn describe(&self, (offset, problem): &(usize, String)) -> String {
        let before = self.text.bytes().take(*offset);
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        format!("{}:{line}: {problem}", self.path.display())
    }
}

/// Text that is pasted from a document brings blanks and quotes that only look right.
fn lookalike_hint(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |end| end + 1);
    let line = text.get(start..)?.lines().next()?;
    let is_lookalike = |c: &char| {
        (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{2018}'..='\u{201f}')
    };
    let code = u32::from(line.chars().find(is_lookalike)?);
    Some(format!(
        "; the line holds U+{code:04X}, so retype its blanks and quotes"
    ))
}

/// One table. A getter gives `None` for a key that is absent or faulty, and any key that no getter
/// asked for is reported as unknown.
pub struct Section<'a> {
    document: &'a Document<'a>,
    /// Empty at the top, else the table's name and a dot.
    prefix: String,
    offset: usize,
    table: &'a DeTable<'a>,
    known: Vec<&'a str>,
}

impl<'a> Section<'a> {
    fn visit<T>(
        document: &'a Document<'a>,
        prefix: String,
        offset: usize,
        table: &'a DeTable<'a>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = Vec::new();
        let mut section = Self {
            document,
            prefix,
            offset,
            table,
            known,
        };
        let result = read(&mut section);
        section.refuse_unknown_keys();
        result
    }

    fn refuse_unknown_keys(&self) {
        for key in self.table.keys() {
            if !self.known.contains(&key.get_ref().as_ref()) {
                let (prefix, known) = (&self.prefix, self.known.join(", "));
                let name = key.get_ref().escape_debug();
                let problem = format!("unknown key `{prefix}{name}`; the keys here are {known}");
                self.document.note(key.span().start, problem);
            }
        }
    }

    /// For a table whose keys are data, or whose other keys cannot be judged.
    pub fn take_keys(&mut self) -> Vec<&'a str> {
        self.known = (self.table.keys().map(|key| key.get_ref().as_ref())).collect();
        self.known.clone()
    }

    /// Where relative paths start.
    pub fn directory(&self) -> &'a Path {
        self.document.path.parent().unwrap_or(Path::new(""))
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    pub fn is_section(&self, key: &str) -> bool {
        self.table.get(key).is_some_and(|v| v.get_ref().is_table())
    }

    /// Notes a problem at the line of `key`, or at the table's if it lacks the key.
    pub fn refuse(&self, key: &str, cause: impl Display) {
        let offset = self.table.get(key).map_or(self.offset, |v| v.span().start);
        self.refuse_at(offset, key, cause);
    }

    fn refuse_at(&self, offset: usize, key: &str, cause: impl Display) {
        let problem = format!("{}{}: {cause}", self.prefix, key.escape_debug());
        self.document.note(offset, problem);
    }

    /// Refuses each of `keys` that is absent or an empty list.
    pub fn require(&self, keys: &[&str]) {
        for key in keys {
            let value = self.table.get(*key).map(Spanned::get_ref);
            if value.is_none_or(|v| v.as_array().is_some_and(|list| list.is_empty())) {
                self.refuse(key, "this key needs a value");
            }
        }
    }

    fn value(&mut self, key: &'a str) -> Option<&'a Value<'a>> {
        self.known.push(key);
        self.table.get(key)
    }

    /// The items of a list. A single value counts as a list of one.
    fn items(&mut self, key: &'a str) -> &'a [Value<'a>] {
        let Some(value) = self.value(key) else {
            return &[];
        };
        match value.get_ref() {
            DeValue::Array(items) => items,
            _ => std::slice::from_ref(value),
        }
    }

    fn convert<T>(
        &self,
        key: &str,
        value: &'a Value<'a>,
        expected: &str,
        convert: impl FnOnce(&'a DeValue<'a>) -> Option<Result<T, String>>,
    ) -> Option<T> {
        let found = value.get_ref().type_str();
        convert(value.get_ref())
            .unwrap_or_else(|| Err(format!("expected {expected}, but this is of type {found}")))
            .inspect_err(|cause| self.refuse_at(value.span().start, key, cause))
            .ok()
    }

    pub fn text<T>(
        &mut self,
        key: &'a str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = self.value(key)?;
        self.convert(key, value, "text in quotes", |v| v.as_str().map(parse))
    }

    pub fn list<T>(&mut self, key: &'a str, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        let items = self.items(key).iter();
        items
            .filter_map(|item| {
                self.convert(key, item, "text in quotes", |v| v.as_str().map(&parse))
            })
            .collect()
    }

    pub fn path(&mut self, key: &'a str) -> Option<PathBuf> {
        Some(self.directory().join(self.text(key, values::text)?))
    }

    /// The path of a file with a secret. Later errors quote it, so the secret itself stops here.
    pub fn secret_path(&mut self, key: &'a str) -> Option<PathBuf> {
        let directory = self.directory();
        self.text(key, |text| {
            let path = directory.join(values::text(text)?);
            let is_path = secrets::resembles_path(text) || path.exists();
            is_path.then_some(path).ok_or_else(|| {
                "no such file is found, and the value may be the secret itself; put the secret \
                 in a file and give its path"
                    .into()
            })
        })
    }

    pub fn switch(&mut self, key: &'a str) -> Option<bool> {
        let value = self.value(key)?;
        self.convert(key, value, "true or false", |v| v.as_bool().map(Ok))
    }

    /// A number of seconds, or text with a unit.
    pub fn duration(&mut self, key: &'a str, seconds: RangeInclusive<u32>) -> Option<Duration> {
        let (least, most) = seconds.into_inner();
        let out_of_range = || format!("it must be from {least} to {most} seconds");
        let bounds = Duration::from_secs(least.into())..=Duration::from_secs(most.into());
        let value = self.value(key)?;
        self.convert(
            key,
            value,
            "whole seconds or a time such as \"5m\"",
            |value| {
                let time = match value {
                    DeValue::Integer(number) => {
                        u64::from_str_radix(number.as_str(), number.radix())
                            .map(Duration::from_secs)
                            .map_err(|_| out_of_range())
                    }
                    other => values::duration(other.as_str()?),
                };
                Some(time.and_then(|time| {
                    bounds
                        .contains(&time)
                        .then_some(time)
                        .ok_or_else(out_of_range)
                }))
            },
        )
    }

    /// A time of `least` seconds or more, for a field of a DNS record.
    pub fn seconds(&mut self, key: &'a str, least: u32) -> Option<u32> {
        let time = self.duration(key, least..=MAX_SECONDS)?;
        if time.subsec_nanos() != 0 {
            self.refuse(key, "DNS counts in whole seconds");
        }
        time.as_secs().try_into().ok()
    }

    pub fn section<T>(&mut self, key: &'a str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let value = self.value(key)?;
        self.enter(key, value, read)
    }

    pub fn sections(&mut self, key: &'a str, mut read: impl FnMut(&mut Self)) {
        for item in self.items(key) {
            self.enter(key, item, &mut read);
        }
    }

    fn enter<T>(
        &self,
        key: &str,
        value: &'a Value<'a>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let table = self.convert(key, value, "a table", |v| v.as_table().map(Ok))?;
        let prefix = format!("{}{key}.", self.prefix);
        Some(Self::visit(
            self.document,
            prefix,
            value.span().start,
            table,
            read,
        ))
    }
}
