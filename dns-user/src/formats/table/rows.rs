//! Finds the header and the delimiter of a table, and splits the rows below it.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::columns::Columns;
use crate::formats::{address::resembles_address, text::numbered_lines};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down a header is looked for, past titles and comments.
const MAX_HEADER_LINE: usize = 200;
/// A spreadsheet's 16,384 columns with room to spare. Longer lines are no header.
const MAX_HEADER_LEN: usize = 1 << 16;

pub struct Table<'a> {
    pub columns: Columns,
    pub header_line: usize,
    delimiter: u8,
    body: &'a str,
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        let mut delimiters = DELIMITERS.to_vec();
        let mut body = text;
        let mut commented = None;
        for (number, line) in numbered_lines(text).take(MAX_HEADER_LINE) {
            body = body.get(line.len() + 1..).unwrap_or_default();
            if let Some(declared) = declared_delimiter(line) {
                delimiters.insert(0, declared);
            } else if let Some(table) =
                (delimiters.iter()).find_map(|&d| Self::at(number, line, d, body))
            {
                if !is_comment(line) {
                    return Some(table);
                }
                commented = Some(table).filter(Self::starts_with_a_row).or(commented);
            }
        }
        commented
    }

    fn at(header_line: usize, line: &str, delimiter: u8, body: &'a str) -> Option<Self> {
        if line.len() > MAX_HEADER_LEN || !line.as_bytes().contains(&delimiter) {
            return None;
        }
        let cells = reader(line, delimiter).into_records().next()?.ok()?;
        if cells.iter().any(|cell| resembles_address(clean(cell))) {
            return None;
        }
        let headings = cells.iter().map(|cell| clean(cell).to_owned()).collect();
        Some(Self {
            columns: Columns::recognise(headings)?,
            header_line,
            delimiter,
            body,
        })
    }

    /// xCAT writes its header as a comment, but a hosts file may have such a comment too.
    fn starts_with_a_row(&self) -> bool {
        let mut lines = self.body.lines().filter(|line| !line.trim().is_empty());
        let first = lines.find(|line| !is_comment(line)).unwrap_or_default();
        let content = first.split('#').next().unwrap_or(first);
        let is_like_hosts = content
            .split_whitespace()
            .next()
            .is_some_and(resembles_address);
        !is_like_hosts && content.as_bytes().contains(&self.delimiter)
    }

    pub fn rows(&self) -> Rows<'a> {
        Rows {
            reader: reader(self.body, self.delimiter),
            delimiter: self.delimiter.into(),
            body: self.body,
            line: self.header_line + 1,
        }
    }
}

/// Excel's `sep=;`, which a spreadsheet may have quoted or padded.
fn declared_delimiter(line: &str) -> Option<u8> {
    let (key, value) = line.trim_start_matches(['"', ' ']).split_once('=')?;
    let delimiter = value.bytes().next().filter(u8::is_ascii);
    delimiter.filter(|_| key.eq_ignore_ascii_case("sep"))
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    builder.from_reader(text.as_bytes())
}

/// Drops blanks, quotes that came after a blank, and the marks that make a spreadsheet keep text.
pub fn clean(cell: &str) -> &str {
    let cell = cell.trim();
    let cell = cell.strip_prefix("=\"").unwrap_or(cell);
    cell.trim_matches(['"', '\'', '\u{201c}', '\u{201d}'])
        .trim()
}

pub struct Rows<'a> {
    reader: Reader<&'a [u8]>,
    delimiter: char,
    body: &'a str,
    line: usize,
}

pub enum Row {
    Cells {
        line: usize,
    },
    /// The cell runs on over the following rows, so that they cannot be told apart.
    OpenQuote {
        line: usize,
    },
}

impl Rows<'_> {
    /// Reads the next row that is not a comment into `cells`.
    pub fn read(&mut self, cells: &mut StringRecord) -> csv::Result<Option<Row>> {
        loop {
            let start = self.reader.position().byte() as usize;
            if !self.reader.read_record(cells)? {
                return Ok(None);
            }
            let end = self.reader.position().byte() as usize;
            // The reader's own count is off after blank lines.
            let consumed = self.body.get(start..end).unwrap_or_default();
            let row = consumed.trim_start_matches('\n');
            let line = self.line + consumed.len() - row.len();
            self.line += consumed.matches('\n').count();
            if self.has_open_quote(row) {
                return Ok(Some(Row::OpenQuote { line }));
            }
            if !is_comment(row) {
                return Ok(Some(Row::Cells { line }));
            }
        }
    }

    /// A cell of several lines is in order if its closing quote ends the cell.
    fn has_open_quote(&self, row: &str) -> bool {
        let Some((_, continued)) = row.trim_end_matches('\n').split_once('\n') else {
            return false;
        };
        let continued = continued.replace("\"\"", "");
        continued.split_once('"').is_none_or(|(_, after)| {
            let next = after.trim_start_matches(' ').chars().next();
            next.is_some_and(|next| next != self.delimiter)
        })
    }
}
