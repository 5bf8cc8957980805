//! Finds the header and the delimiter of a table.

use csv::StringRecord;

use super::{
    columns::Columns,
    rows::{Row, Rows, clean, is_comment},
};
use crate::formats::{address::resembles_address, text::numbered_lines};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down a header is looked for, past titles and comments.
const MAX_HEADER_LINE: usize = 200;
/// A spreadsheet's 16,384 columns with room to spare. Longer lines are no header.
const MAX_HEADER_LEN: usize = 1 << 16;
/// How many rows tell a column of names from one of numbers.
const SAMPLED_ROWS: usize = 100;

pub struct Table<'a> {
    pub columns: Columns,
    pub header_line: usize,
    /// Whether the header is written as a comment, as further ones then may be.
    pub is_commented: bool,
    pub rows: Rows<'a>,
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        let mut delimiters = DELIMITERS.to_vec();
        let mut rest = text;
        let mut commented: Option<Self> = None;
        for (number, line) in numbered_lines(text).take(MAX_HEADER_LINE) {
            let at = |&delimiter: &u8| Self::at(number, line, rest, delimiter);
            if let Some(declared) = declared_delimiter(line) {
                delimiters.insert(0, declared);
            } else if let Some(table) = delimiters.iter().find_map(at) {
                if !table.is_commented && !table.lies_in_comment(line) {
                    return Some(table);
                }
                commented = Some(table).filter(Self::starts_with_a_row).or(commented);
            } else if commented.as_ref().is_some_and(|table| table.has_row(line)) {
                break;
            }
            rest = rest.get(line.len() + 1..).unwrap_or_default();
        }
        commented
    }

    /// The table whose header starts with `line`, which is the first line of `text`.
    fn at(number: usize, line: &str, text: &'a str, delimiter: u8) -> Option<Self> {
        let may_wrap = line.contains('"') && !is_comment(line);
        let has_cells = may_wrap || line.as_bytes().contains(&delimiter);
        if line.len() > MAX_HEADER_LEN || !has_cells || is_like_hosts(line) {
            return None;
        }
        let longest = text.get(..text.floor_char_boundary(MAX_HEADER_LEN))?;
        let wrapped = may_wrap.then(|| read_header(longest, delimiter)).flatten();
        let (columns, len) = wrapped.or_else(|| read_header(line, delimiter))?;
        let (header, body) = text.split_at_checked(len)?;
        Some(Self {
            columns,
            header_line: number,
            is_commented: is_comment(line),
            rows: Rows::new(body, delimiter, number + header.matches('\n').count()),
        })
    }

    /// Whether what follows a `#` is all that makes the line a header.
    fn lies_in_comment(&self, line: &str) -> bool {
        line.split_once('#')
            .is_some_and(|(_, comment)| read_header(comment, self.rows.delimiter).is_some())
    }

    /// xCAT writes its header as a comment, but a hosts file may have such a comment too.
    fn starts_with_a_row(&self) -> bool {
        let mut lines = self.rows.rest().lines().filter(|l| !l.trim().is_empty());
        let first = lines.find(|line| !is_comment(line)).unwrap_or_default();
        let content = first.split('#').next().unwrap_or(first);
        !is_like_hosts(content) && content.as_bytes().contains(&self.rows.delimiter)
    }

    fn has_row(&self, line: &str) -> bool {
        !is_comment(line) && has_address(line.split(char::from(self.rows.delimiter)))
    }

    /// The columns of the rows below, if this row is a further header.
    pub fn further_header(&self, cells: &StringRecord) -> Option<Columns> {
        // The row `server,,needs IP` has the words of a header too.
        recognise(cells).filter(|new| {
            let is_known = |old: &String| old.eq_ignore_ascii_case(&new.headings[new.name]);
            new.addresses.iter().any(|column| column.suffix.is_empty())
                || self.columns.headings.iter().any(is_known)
        })
    }

    /// Whether a row without addresses has the heading of an address column in another place.
    pub fn moves_a_heading(&self, cells: &StringRecord) -> bool {
        let is_moved = |(index, cell): (usize, &str)| {
            self.columns.addresses.iter().any(|column| {
                let heading = &self.columns.headings[column.index];
                column.index != index && heading.eq_ignore_ascii_case(clean(cell))
            })
        };
        cells.iter().enumerate().any(is_moved) && !has_address(cells.iter())
    }

    /// Passes over name columns that only number the rows. False if all of them do.
    pub fn choose_name_column(&mut self) -> bool {
        let mut candidates = self.columns.name_candidates.iter().copied();
        let chosen = candidates.find(|&index| !self.holds_only_numbers(index));
        self.columns.name = chosen.unwrap_or(self.columns.name);
        chosen.is_some()
    }

    fn holds_only_numbers(&self, index: usize) -> bool {
        let mut rows = Rows::new(self.rows.rest(), self.rows.delimiter, 0);
        let (mut cells, mut has_number) = (StringRecord::new(), false);
        for _ in 0..SAMPLED_ROWS {
            let Ok(Some((_, row))) = rows.read(&mut cells) else {
                break;
            };
            if self.further_header(&cells).is_some() {
                break;
            }
            if row == Row::Cells && has_address(cells.iter()) {
                let text = cells.get(index).map_or("", clean);
                if !text.bytes().all(|byte| byte.is_ascii_digit()) {
                    return false;
                }
                has_number |= !text.is_empty();
            }
        }
        has_number
    }
}

/// The columns that the first row of `text` names, and the length of that row.
fn read_header(text: &str, delimiter: u8) -> Option<(Columns, usize)> {
    let (mut rows, mut cells) = (Rows::new(text, delimiter, 0), StringRecord::new());
    let (_, row) = rows.read(&mut cells).ok()??;
    let columns = recognise(&cells)?;
    let is_whole = row != Row::OpenQuote && !rows.hides_rows(&cells, &columns);
    is_whole.then(|| (columns, text.len() - rows.rest().len()))
}

fn recognise(cells: &StringRecord) -> Option<Columns> {
    if has_address(cells.iter()) {
        return None;
    }
    let headings = cells.iter().map(|cell| clean(cell).replace('\n', " "));
    Columns::recognise(headings.collect())
}

fn has_address<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    let separators = |c: char| c.is_whitespace() || matches!(c, ',' | ';');
    cells.any(|cell| (clean(cell).split(separators).next()).is_some_and(resembles_address))
}

fn is_like_hosts(line: &str) -> bool {
    let first_word = line.split_whitespace().next();
    first_word.is_some_and(resembles_address)
}

/// Excel's `sep=;`, which a spreadsheet may have quoted or padded.
fn declared_delimiter(line: &str) -> Option<u8> {
    let (key, value) = line.trim_start_matches(['"', ' ']).split_once('=')?;
    let delimiter = value.bytes().next().filter(u8::is_ascii);
    delimiter.filter(|_| key.eq_ignore_ascii_case("sep"))
}
