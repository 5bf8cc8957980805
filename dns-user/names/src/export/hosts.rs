//! `export hosts`: the way back to /etc/hosts.

use std::{fmt::Write, net::IpAddr};

use anyhow::Result;
use dns_wire::{Data, Name, RecordType, reverse};

use super::{Rendered, expired, is_host_name};
use crate::{
    inventory::{Origin, Role, Zone},
    snapshot::{AnswerKind, Snapshot},
    text::count,
};

/// One name on the line of one address. The order of the fields is that of the output.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry<'a> {
    address: IpAddr,
    is_cname: bool,
    role: Role,
    origin: Origin,
    name: &'a Name,
}

pub fn write(snapshot: &Snapshot, out: &mut Rendered) -> Result<()> {
    let zones = snapshot.table().zones();
    let lost = zones.filter_map(|(apex, zone)| (*zone == Zone::Expired).then_some(apex));
    if let Some(apex) = lost.min_by_key(|&apex| (apex != snapshot.domain(), apex)) {
        return Err(expired(apex));
    }
    let mut entries = Vec::new();
    let (mut unwritable, mut reordered) = (0, 0);
    for (name, _) in snapshot.table().iter() {
        let own = entries_of(snapshot, name);
        if own.is_empty() {
            continue;
        }
        if !is_host_name(name) {
            unwritable += 1;
            continue;
        }
        reordered += usize::from(!own.is_sorted_by_key(|entry| entry.address));
        entries.extend(own);
    }
    entries.sort_unstable();
    for line in entries.chunk_by_mut(|a, b| a.address == b.address) {
        write_line(snapshot, line, &mut out.text)?;
    }
    if unwritable > 0 {
        let names = count(unwritable, "name");
        out.warnings.push(format!(
            "left out {names} that a hosts file cannot hold, such as wildcards"
        ));
    }
    if reordered > 0 {
        let names = count(reordered, "name");
        out.warnings.push(format!(
            "sorting by address changes the order of the addresses of {names}"
        ));
    }
    Ok(())
}

/// The addresses that a look-up gives, which leaves out glue.
fn entries_of<'a>(snapshot: &'a Snapshot, name: &'a Name) -> Vec<Entry<'a>> {
    let stated = snapshot.table().stated(name.wire());
    let Some(first) = stated
        .iter()
        .find(|r| matches!(r.data, Data::A(_) | Data::Aaaa(_) | Data::Cname(_)))
    else {
        return Vec::new();
    };
    // The addresses of `ns1` follow the server, and would be frozen by a line.
    if first.origin == Origin::Server {
        return Vec::new();
    }
    let answers = [RecordType::A, RecordType::AAAA]
        .into_iter()
        .filter_map(|wanted| snapshot.lookup(name.wire(), wanted))
        .filter(|answer| answer.kind == AnswerKind::Records);
    let entry = |data: &Data| {
        let own = stated.iter().find(|record| record.data == *data);
        Some(Entry {
            address: data.address()?,
            is_cname: own.is_none(),
            role: own.unwrap_or(first).role,
            origin: own.unwrap_or(first).origin,
            name,
        })
    };
    answers
        .flat_map(|answer| answer.answers)
        .filter_map(|record| entry(&record.data))
        .collect()
}

fn write_line(snapshot: &Snapshot, line: &mut [Entry<'_>], text: &mut String) -> Result<()> {
    let Some(address) = line.first().map(|entry| entry.address) else {
        return Ok(());
    };
    // The first name on a line becomes the PTR, so one that is stated outright goes first.
    if line.len() > 1 {
        let pointers = snapshot.records(&reverse::name(address));
        let is_pointer = |name: &Name| {
            pointers
                .iter()
                .any(|(_, data)| matches!(&**data, Data::Ptr(target) if target == name))
        };
        line.sort_by_key(|entry| !is_pointer(entry.name));
    }
    write!(text, "{address}")?;
    for Entry { name, .. } in line {
        match name.labels().count() {
            // Without a dot it would be read back as a name in the domain.
            1 => write!(text, " {}", name.absolute())?,
            _ => write!(text, " {name}")?,
        }
        if let Some(short) = name.short(snapshot.domain()) {
            write!(text, " {short}")?;
        }
    }
    Ok(writeln!(text)?)
}
