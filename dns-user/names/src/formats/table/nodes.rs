//! Tables with a row for each host.

use std::{collections::HashMap, net::IpAddr};

use anyhow::Result;
use csv::StringRecord;
use dns_wire::Name;

use super::{
    cells::{Entry, PASSED_OVER, addresses, cell, check_width, values},
    columns::Columns,
};
use crate::{
    formats::{Collector, text::quoted, xcat},
    inventory::Role,
    limits,
};

/// By name and whether the address is IPv4, since a name may have a row for each family.
pub type FirstLines = HashMap<(Name, bool), (u32, IpAddr)>;

pub fn add_row(
    columns: &Columns,
    cells: &StringRecord,
    first_lines: &mut FirstLines,
    out: &mut Collector<'_>,
) -> Result<()> {
    let is_empty = |index| values(cell(cells, index)).next().is_none();
    // An export lists patch panels and spare addresses too.
    if columns.is_export
        && (is_empty(columns.name) || columns.addresses.iter().all(|c| is_empty(c.index)))
    {
        out.note(PASSED_OVER);
        return Ok(());
    }
    let entries = match entries(columns, cells, first_lines, out) {
        Ok(entries) => entries,
        Err(problem) => {
            let own = (columns.addresses.first()).map_or("", |c| cell(cells, c.index));
            out.faulty_row(cell(cells, columns.name), own);
            return out.skip(format_args!("{problem}; row skipped"));
        }
    };
    for (name, address, role) in entries {
        if role == Role::Host {
            first_lines.insert((name.clone(), address.is_ipv4()), (out.place.line, address));
        }
        out.address(name, address, role)?;
    }
    Ok(())
}

/// Fails for a fault in the host's name or own address. Other faults cost only their cell.
fn entries(
    columns: &Columns,
    cells: &StringRecord,
    first_lines: &FirstLines,
    out: &mut Collector<'_>,
) -> Result<Vec<Entry>, String> {
    let host = host(columns, cells, out)?;
    let optional = |index: Option<usize>| index.map_or("", |index| cell(cells, index));
    let mut entries = Vec::new();
    for column in &columns.addresses {
        if xcat::is_expression(cell(cells, column.index)) {
            xcat::warn_of_expression(&host, out);
            return Ok(Vec::new());
        }
        entries.extend(addresses(&host, columns, column, cells, out)?);
    }
    let other_interfaces = optional(columns.other_interfaces);
    for (name, address) in xcat::other_interfaces(&host, other_interfaces, out) {
        let is_taken = entries.iter().any(|&(_, taken, _)| taken == address);
        entries.push((
            name,
            address,
            if is_taken { Role::Alias } else { Role::Host },
        ));
    }
    if !drop_duplicates(&host, &mut entries, columns, first_lines, out) {
        return Ok(Vec::new());
    }
    let own = entries.iter().filter(|(name, ..)| *name == host);
    let own: Vec<_> = own.map(|&(_, address, _)| address).collect();
    if entries.is_empty() && other_interfaces.is_empty() {
        return Err(format!("{host} has no address"));
    } else if own.is_empty() && other_interfaces.is_empty() && !columns.is_export {
        out.faulty(host.clone());
        out.warn(format_args!(
            "{host} has no address in an IP or ADMIN_IP column; only its other names are served"
        ));
    }
    let aliases = optional(columns.aliases);
    if xcat::is_expression(aliases) {
        xcat::warn_of_expression(&host, out);
        return Ok(entries);
    }
    for alias in values(aliases) {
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

/// Takes out the names that earlier rows gave, and says whether the row is still of use.
fn drop_duplicates(
    host: &Name,
    entries: &mut Vec<Entry>,
    columns: &Columns,
    first_lines: &FirstLines,
    out: &mut Collector<'_>,
) -> bool {
    let earlier_line = |(name, address, _): &Entry| {
        let &(line, earlier) = first_lines.get(&(name.clone(), address.is_ipv4()))?;
        // In xCAT, a BMC or a switch may be both a node and another node's interface.
        (columns.other_interfaces.is_none() || earlier != *address).then_some(line)
    };
    let mut own = entries.iter().filter(|(name, ..)| name == host);
    if let Some(line) = own.find_map(earlier_line) {
        out.warn(format_args!(
            "{host} is a duplicate of the name on line {line}; row skipped"
        ));
        return false;
    }
    let was_empty = entries.is_empty();
    entries.retain(|entry| {
        let line = earlier_line(entry).inspect(|line| {
            out.warn(format_args!(
                "{} is a duplicate of the name on line {line}; name skipped",
                entry.0
            ));
        });
        line.is_none()
    });
    was_empty || !entries.is_empty()
}

fn host(columns: &Columns, cells: &StringRecord, out: &Collector<'_>) -> Result<Name, String> {
    check_width(columns, cells)?;
    let (heading, text) = (&columns.headings[columns.name], cell(cells, columns.name));
    out.host_name(text).map_err(|cause| match text.is_empty() {
        true => format!("{heading} is empty"),
        false => format!("{heading} {} is not a host name: {cause}", quoted(text)),
    })
}
