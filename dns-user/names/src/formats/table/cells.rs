//! The values in a row's cells.

use std::net::IpAddr;

use csv::StringRecord;
use dns_wire::Name;

use super::{
    columns::{AddressColumn, Columns},
    rows::clean,
};
use crate::{
    formats::{Collector, parse_address, text::quoted},
    inventory::Role,
    limits,
};

/// What people and exports put in a cell that has no value.
const PLACEHOLDERS: [&str; 9] = [
    "-", "--", "\u{2013}", "\u{2014}", "n/a", "#n/a", "na", "none", "null",
];

pub const PASSED_OVER: &str = "rows without a name or an address are passed over";

pub type Entry = (Name, IpAddr, Role);

pub fn cell(cells: &StringRecord, index: usize) -> &str {
    cells.get(index).map_or("", clean)
}

/// A cell may list several addresses or aliases. One more than a name can have is enough to tell.
pub fn values(cell: &str) -> impl Iterator<Item = &str> {
    let parts = cell.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
    let parts = parts.filter(|text| !text.is_empty() && !is_any(text, &PLACEHOLDERS));
    parts.take(limits::RECORDS_PER_NAME + 1)
}

pub fn is_yes(cell: &str) -> bool {
    is_any(
        cell,
        &["true", "yes", "y", "1", "x", "\u{2713}", "\u{2714}"],
    )
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether the row is blank, a rule or disabled.
pub fn is_passed_over(columns: &Columns, cells: &StringRecord) -> bool {
    let is_disabled = |index| {
        let text = cell(cells, index);
        // To xCAT any other word, even `false`, means yes.
        let is_no = is_any(text, &["0", "no"])
            || (columns.other_interfaces.is_none() && is_any(text, &["false", "n"]));
        !is_no && values(text).next().is_some()
    };
    (cells.iter()).all(|cell| clean(cell).trim_matches(['-', ':']).is_empty())
        || (columns.disable.is_some_and(is_disabled) && check_width(columns, cells).is_ok())
}

pub fn check_width(columns: &Columns, cells: &StringRecord) -> Result<(), String> {
    let headings = columns.headings.len();
    match cells
        .iter()
        .skip(headings)
        .all(|cell| clean(cell).is_empty())
    {
        true => Ok(()),
        false => Err(format!(
            "there are {} cells but {headings} headings, so the columns may have shifted",
            cells.len()
        )),
    }
}

/// Fails for a fault in the host's own address. Any other costs only its cell.
pub fn addresses(
    host: &Name,
    columns: &Columns,
    column: &AddressColumn,
    cells: &StringRecord,
    out: &mut Collector<'_>,
) -> Result<Vec<Entry>, String> {
    let (heading, cell) = (&columns.headings[column.index], cell(cells, column.index));
    let name = host.with_label_suffix(&column.suffix);
    let entry = |text| {
        let address = parse_address(text).map_err(|e| format!("{heading} {} {e}", quoted(cell)))?;
        let name = name.clone();
        let name = name.map_err(|e| format!("{heading} gives {host} no valid name: {e}"))?;
        Ok((name, address, column.role))
    };
    match values(cell).map(entry).collect::<Result<_, String>>() {
        Err(problem) if !column.suffix.is_empty() => {
            out.warn(format_args!("{problem}; cell skipped"));
            name.into_iter().for_each(|name| out.faulty(name));
            Ok(Vec::new())
        }
        result => result,
    }
}
