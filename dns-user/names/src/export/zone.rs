//! `export zone`: one zone as an RFC 1035 master file.

use std::{fmt::Write, net::Ipv4Addr};

use anyhow::{Error, Result, anyhow};
use dns_wire::{Data, Name};

use super::{Rendered, expired};
use crate::{
    formats::record::{data_text, type_text},
    inventory::Zone,
    snapshot::Snapshot,
    text::join,
};

pub fn write(snapshot: &Snapshot, apex: &Name, out: &mut Rendered) -> Result<()> {
    match snapshot.table().zone_at(apex.wire()) {
        None | Some(Zone::Forwarded) => return Err(unknown_zone(snapshot, apex)),
        Some(Zone::Expired) => return Err(expired(apex)),
        Some(Zone::Partial(part)) => out.warnings.push(format!(
            "{apex} is only partly ours ({}); a server that loads this file denies the other \
             addresses in it",
            join(part.subnets.iter(), ", ")
        )),
        Some(_) => {}
    }
    let mut names: Vec<_> = snapshot.zone_names(apex).collect();
    names.sort_unstable();
    writeln!(out.text, "$ORIGIN {}", apex.absolute())?;
    for name in names {
        for (ttl, data) in snapshot.records(name) {
            write_record(name, ttl, &data, &mut out.text)?;
        }
    }
    complete_name_server(snapshot, apex, out)
}

fn write_record(name: &Name, ttl: u32, data: &Data, text: &mut String) -> Result<()> {
    let (name, kind) = (name.absolute(), type_text(data.record_type()));
    Ok(writeln!(
        text,
        "{name}\t{ttl}\tIN\t{kind}\t{}",
        data_text(data)
    )?)
}

/// Other servers refuse a zone whose name server lies within it and has no address.
fn complete_name_server(snapshot: &Snapshot, apex: &Name, out: &mut Rendered) -> Result<()> {
    let rules = snapshot.inventory().rules();
    let (server, table) = (rules.name_server(), snapshot.table());
    let ns = Data::Ns(server.clone());
    let is_named = snapshot.records(apex).iter().any(|(_, data)| **data == ns);
    let is_settled = (table.stated(server.wire()).iter())
        .any(|record| matches!(record.data, Data::A(_) | Data::Aaaa(_) | Data::Cname(_)));
    if is_named && server.is_within(apex) && !is_settled {
        let placeholder = Ipv4Addr::LOCALHOST;
        out.warnings.push(format!(
            "the address of {server} is not known, so {placeholder} stands in; give --listen or \
             --interface with an address that clients can reach"
        ));
        writeln!(
            out.text,
            "; A placeholder: put the name server's address here."
        )?;
        write_record(&server, rules.ttl, &Data::A(placeholder), &mut out.text)?;
    }
    Ok(())
}

fn unknown_zone(snapshot: &Snapshot, apex: &Name) -> Error {
    const LISTED: usize = 10;
    let mut zones: Vec<_> = snapshot.table().zones().map(|(apex, _)| apex).collect();
    zones.sort_by_key(|&zone| (zone != snapshot.domain(), zone));
    let more = if zones.len() > LISTED { ", ..." } else { "" };
    let listed = join(zones.iter().take(LISTED), ", ");
    anyhow!("{apex} is not one of our zones, which are {listed}{more}")
}
