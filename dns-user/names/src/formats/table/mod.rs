//! Omnia's mapping CSV, and any table with a name column and an address column.

mod columns;
mod header;
mod rows;

use std::{collections::HashMap, net::IpAddr};

use anyhow::Result;
use csv::StringRecord;
use dns_wire::Name;

use self::{
    columns::{AddressColumn, Columns},
    header::Table,
    rows::{Row, clean},
};
use super::{Collector, Format, parse_address, text::quoted};
use crate::{inventory::Role, limits};

pub(super) const FORMAT: Format = Format {
    name: "csv",
    detect: |text| Table::find(text).is_some(),
    parse,
};

/// What people and exports put in a cell that has no value.
const PLACEHOLDERS: [&str; 9] = [
    "-", "--", "\u{2013}", "\u{2014}", "n/a", "#n/a", "na", "none", "null",
];

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let mut table = Table::find(text).ok_or_else(|| {
        out.error("no header has a name column and an address column, such as HOSTNAME,IP")
    })?;
    out.move_to(table.header_line);
    choose_name_column(&mut table, out);
    let (mut first_lines, mut cells) = (HashMap::new(), StringRecord::new());
    while let Some(row) = table.rows.read(&mut cells).map_err(|e| out.error(e))? {
        let (Row::Cells { line } | Row::Comment { line } | Row::OpenQuote { line }) = row;
        out.move_to(line);
        if matches!(row, Row::OpenQuote { .. }) || table.rows.hides_rows(&cells, &table.columns) {
            return Err(out.error("a quote is not closed in its row and swallows the rows below"));
        }
        let is_comment = matches!(row, Row::Comment { .. });
        if is_comment && !table.is_commented {
            continue;
        }
        match table.further_header(&cells) {
            Some(columns) if columns.headings == table.columns.headings => {}
            Some(columns) => {
                table.columns = columns;
                choose_name_column(&mut table, out);
            }
            None if is_comment => {}
            None if table.moves_a_heading(&cells) => {
                return Err(out.error(
                    "this header moves the address columns but has no name column, such as HOSTNAME",
                ));
            }
            None => {
                let mut hosts = Hosts {
                    columns: &table.columns,
                    first_lines: &mut first_lines,
                };
                hosts.add_row(&cells, out)?;
            }
        }
    }
    Ok(())
}

fn choose_name_column(table: &mut Table<'_>, out: &mut Collector<'_>) {
    if !table.choose_name_column() {
        let heading = quoted(&table.columns.headings[table.columns.name]);
        out.warn(format_args!(
            "the names are taken from the column {heading}, which holds only numbers; if they \
             are in another column, call that HOSTNAME"
        ));
    }
}

struct Hosts<'a> {
    columns: &'a Columns,
    /// By name and whether the address is IPv4, since a name may have a row for each family.
    first_lines: &'a mut HashMap<(Name, bool), u32>,
}

impl Hosts<'_> {
    fn add_row(&mut self, cells: &StringRecord, out: &mut Collector<'_>) -> Result<()> {
        let entries = match self.entries(cells, out) {
            Ok(entries) => entries,
            Err(problem) => {
                out.warn(format_args!("{problem}; row skipped"));
                return Ok(());
            }
        };
        for (name, address, role) in entries {
            if role == Role::Host {
                self.first_lines
                    .insert((name.clone(), address.is_ipv4()), out.place.line);
            }
            out.address(name, address, role)?;
        }
        Ok(())
    }

    /// Fails for a fault in the host's name or own address. Other faults cost only their cell.
    fn entries(
        &self,
        cells: &StringRecord,
        out: &mut Collector<'_>,
    ) -> Result<Vec<(Name, IpAddr, Role)>, String> {
        let Some(host) = self.host(cells, out)? else {
            return Ok(Vec::new());
        };
        let mut entries = Vec::new();
        for column in &self.columns.addresses {
            match self.addresses(&host, cells, column) {
                Ok(found) => entries.extend(found),
                Err(problem) if column.suffix.is_empty() => return Err(problem),
                Err(problem) => out.warn(format_args!("{problem}; cell skipped")),
            }
        }
        for (name, address, _) in &entries {
            if let Some(line) = self.first_lines.get(&(name.clone(), address.is_ipv4())) {
                return Err(format!("{name} is a duplicate of the name on line {line}"));
            }
        }
        let own = entries.iter().filter(|(name, ..)| *name == host);
        let own: Vec<_> = own.map(|&(_, address, _)| address).collect();
        if entries.is_empty() {
            return Err(format!("{host} has no address"));
        } else if own.is_empty() {
            out.warn(format_args!(
                "{host} has no address in an IP or ADMIN_IP column; only its other names are served"
            ));
        }
        for alias in self
            .columns
            .aliases
            .into_iter()
            .flat_map(|index| values(cells, index))
        {
            match out.host_name(alias) {
                Ok(alias) => entries.extend(own.iter().map(|&a| (alias.clone(), a, Role::Alias))),
                Err(cause) => out.warn(format_args!(
                    "{} is not a host name: {cause}; alias skipped",
                    quoted(alias)
                )),
            }
            if entries.len() > limits::RECORDS_PER_NAME {
                return Err(format!(
                    "{host} has more than {} records",
                    limits::RECORDS_PER_NAME
                ));
            }
        }
        Ok(entries)
    }

    /// `None` for a row that is blank.
    fn host(&self, cells: &StringRecord, out: &Collector<'_>) -> Result<Option<Name>, String> {
        let Columns { headings, name, .. } = self.columns;
        if (cells.iter()).all(|cell| clean(cell).trim_matches(['-', ':']).is_empty()) {
            return Ok(None);
        }
        if cells
            .iter()
            .skip(headings.len())
            .any(|cell| !clean(cell).is_empty())
        {
            return Err(format!(
                "there are {} cells but {} headings, so the columns may have shifted",
                cells.len(),
                headings.len()
            ));
        }
        let (heading, text) = (&headings[*name], cell(cells, *name));
        match out.host_name(text) {
            Ok(host) => Ok(Some(host)),
            Err(_) if text.is_empty() => Err(format!("{heading} is empty")),
            Err(cause) => Err(format!(
                "{heading} {} is not a host name: {cause}",
                quoted(text)
            )),
        }
    }

    fn addresses(
        &self,
        host: &Name,
        cells: &StringRecord,
        column: &AddressColumn,
    ) -> Result<Vec<(Name, IpAddr, Role)>, String> {
        let heading = &self.columns.headings[column.index];
        let entry = |text| {
            let text_of_cell = || quoted(cell(cells, column.index));
            let address =
                parse_address(text).map_err(|e| format!("{heading} {} {e}", text_of_cell()))?;
            let name = host.with_label_suffix(&column.suffix);
            let name = name.map_err(|e| format!("{heading} gives {host} no valid name: {e}"))?;
            Ok((name, address, Role::Host))
        };
        values(cells, column.index).map(entry).collect()
    }
}

fn cell(cells: &StringRecord, index: usize) -> &str {
    cells.get(index).map_or("", clean)
}

/// A cell may list several addresses or aliases. One more than a name can have is enough to tell.
fn values(cells: &StringRecord, index: usize) -> impl Iterator<Item = &str> {
    let is_value = |text: &&str| {
        !text.is_empty() && !PLACEHOLDERS.iter().any(|p| p.eq_ignore_ascii_case(text))
    };
    let parts = cell(cells, index).split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
    parts.filter(is_value).take(limits::RECORDS_PER_NAME + 1)
}
