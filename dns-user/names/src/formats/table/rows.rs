//! Splits a table into rows and cells.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::columns::Columns;
use crate::formats::address::resembles_address;

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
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
    pub delimiter: u8,
    body: &'a str,
    line: usize,
}

#[derive(PartialEq, Eq)]
pub enum Row {
    Cells,
    Comment,
    /// The cell runs on over the following rows, so that they cannot be told apart.
    OpenQuote,
}

impl<'a> Rows<'a> {
    /// `line` is the number of the line on which `body` starts.
    pub fn new(body: &'a str, delimiter: u8, line: usize) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(body.as_bytes());
        Self {
            reader,
            delimiter,
            body,
            line,
        }
    }

    /// The text that is not yet read.
    pub fn rest(&self) -> &'a str {
        let start = self.reader.position().byte() as usize;
        self.body.get(start..).unwrap_or_default()
    }

    /// Reads the next row into `cells`, and gives the number of its first line.
    pub fn read(&mut self, cells: &mut StringRecord) -> csv::Result<Option<(usize, Row)>> {
        let before = self.rest();
        if !self.reader.read_record(cells)? {
            return Ok(None);
        }
        // The reader's own count is off after blank lines.
        let consumed = before.get(..before.len() - self.rest().len());
        let consumed = consumed.unwrap_or_default();
        let row = consumed.trim_start_matches('\n');
        let line = self.line + consumed.len() - row.len();
        self.line += consumed.matches('\n').count();
        let kind = if self.has_open_quote(row) {
            Row::OpenQuote
        } else if is_comment(row) {
            Row::Comment
        } else {
            Row::Cells
        };
        Ok(Some((line, kind)))
    }

    /// Whether a cell of several lines holds rows, as it does between two stray quotes.
    pub fn hides_rows(&self, cells: &StringRecord, columns: &Columns) -> bool {
        let is_row = |line: &str, first_column: usize| {
            let fields = || line.split(char::from(self.delimiter)).map(clean);
            let mut addresses = (columns.addresses.iter())
                .filter_map(|column| fields().nth(column.index.checked_sub(first_column)?));
            let is_list = fields().all(|field| field.is_empty() || resembles_address(field));
            !is_list && addresses.any(resembles_address)
        };
        let mut wrapped = (cells.iter().enumerate())
            .filter_map(|(index, cell)| Some((index, cell.split_once('\n')?)));
        wrapped.any(|(index, (first, rest))| {
            is_row(first, index) || rest.lines().any(|line| is_row(line, 0))
        })
    }

    /// A cell of several lines is in order if its closing quote ends the cell.
    fn has_open_quote(&self, row: &str) -> bool {
        let Some((_, continued)) = row.trim_end_matches('\n').split_once('\n') else {
            return false;
        };
        let continued = continued.replace("\"\"", "");
        continued.split_once('"').is_none_or(|(_, after)| {
            let next = after.trim_start_matches(' ').chars().next();
            next.is_some_and(|next| next != char::from(self.delimiter))
        })
    }
}
