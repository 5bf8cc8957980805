//! Renders what the snapshot says of one name as a map entry. No I/O.

use bytemuck::Zeroable;
use dns_ebpf::{
    answer::MAX_ANCESTORS,
    bytes::Bytes,
    layout::{ANSWERED_TYPES, Entry, Head, LONG_NAME, LongEntry, Section},
};
use dns_names::{
    inventory::{Node, Zone},
    snapshot::{AnswerKind, Snapshot},
};
use dns_wire::{Data, Name, Owner, RecordType, suffixes, write_record};

pub(super) const QUESTION: Owner<'_> = Owner::InQuestion { skipped: 0 };

/// An entry before its table is chosen.
pub(super) struct Compiled<'a> {
    pub head: Head,
    pub records: &'a [u8],
    /// The record, if there is just one and the search for an ancestor may skip this name.
    pub sole_record: Option<&'a Data>,
}

impl Compiled<'_> {
    pub fn entry<const N: usize>(&self) -> Option<Entry<N>> {
        let fits = self.records.len() <= Entry::<N>::CAPACITY;
        let records = Bytes::padded(self.records).filter(|_| fits)?;
        Some(Entry {
            head: self.head,
            records,
        })
    }
}

/// `None` for a name that needs no entry. The records are rendered into `buffer`.
pub(super) fn name<'a>(
    snapshot: &'a Snapshot,
    name: &[u8],
    node: &'a Node,
    buffer: &'a mut Vec<u8>,
) -> Option<Compiled<'a>> {
    let table = snapshot.table();
    let mut compiled = Compiled {
        head: Head::zeroed(),
        records: &[],
        sole_record: None,
    };
    let is_ordinary = match table.zone_of(name) {
        _ if name.len() > LONG_NAME => return None,
        Some((_, Zone::Expired)) => return Some(compiled),
        Some((apex, _)) if snapshot.delegation(name, apex).is_some() => return Some(compiled),
        Some((apex, zone)) => {
            let is_apex = apex.wire().len() == name.len();
            let has_wildcard = node.has_names_below() && snapshot.wildcard_below(name).is_some();
            let is_open = has_wildcard || (is_apex && matches!(zone, Zone::Partial(_)));
            let is_domain = apex == snapshot.domain();
            let is_host =
                is_domain && node.has_address() && suffixes(name).nth(1) == Some(apex.wire());
            compiled.head.apex_len = apex.wire().len() as u8;
            compiled.head.flags = flag(!is_open, Head::NOTHING_BELOW)
                | flag(!is_domain, Head::OWN_SOA)
                | flag(is_host, Head::BARE_LABEL);
            !is_apex && !has_wildcard
        }
        // The apex of a forwarded zone stops the search for an ancestor.
        None if node.records().is_empty() => return table.zone_at(name).map(|_| compiled),
        None => {
            compiled.head.apex_len = name.len() as u8;
            table.zone_at(name).is_none()
        }
    };
    buffer.clear();
    if !node
        .records()
        .iter()
        .any(|r| matches!(r.data, Data::Cname(_)))
    {
        let sections = ANSWERED_TYPES.map(|code| {
            let records = node
                .records()
                .iter()
                .map(|record| (record.ttl, &record.data));
            section(
                records.filter(|(_, data)| data.record_type() == code.into()),
                QUESTION,
                buffer,
            )
        });
        compiled.head.sections = Bytes(bytemuck::cast(sections));
    }
    compiled.records = buffer;
    if let ([record], true) = (node.records(), is_ordinary) {
        compiled.sole_record = Some(&record.data);
    }
    Some(compiled)
}

/// The SOA of a negative answer in the zone of `apex`.
pub(super) fn soa(snapshot: &Snapshot, apex: &Name, owner: Owner<'_>) -> LongEntry {
    let (ttl, data) = snapshot.negative_soa(apex);
    let mut buffer = Vec::new();
    let mut head = Head::zeroed();
    let section = section([(ttl, data.as_ref())].into_iter(), owner, &mut buffer);
    head.sections.set_field::<Section, 0>(section);
    let records = Bytes::padded(&buffer).unwrap_or(Bytes::zeroed());
    Entry { head, records }
}

fn flag(is_set: bool, flag: u8) -> u8 {
    if is_set { flag } else { 0 }
}

/// Appends records to `buffer`. If they do not fit in an entry, their section passes.
fn section<'a>(
    records: impl Iterator<Item = (u32, &'a Data)>,
    owner: Owner<'_>,
    buffer: &mut Vec<u8>,
) -> Section {
    let start = buffer.len();
    let mut count = 0;
    for (ttl, data) in records {
        write_record(buffer, owner, ttl, data);
        count += 1;
        if buffer.len() > LongEntry::CAPACITY {
            buffer.truncate(start);
            return Section::zeroed();
        }
    }
    Section {
        start: start as u8,
        len: (buffer.len() - start) as u8,
        count,
        is_answered: 1,
    }
}

/// Whether the kernel answers this question on a link that has the program, or why it does not.
pub fn would_answer(
    snapshot: &Snapshot,
    question: &Name,
    wanted: RecordType,
) -> Result<(), &'static str> {
    const TOO_LARGE: &str = "the reply is too large for the kernel";
    let section = ANSWERED_TYPES
        .iter()
        .position(|&code| code == u16::from(wanted));
    let section = section.ok_or("the kernel answers only A, AAAA and PTR")?;
    let answer = snapshot
        .lookup(question.wire(), wanted)
        .ok_or("the name is not ours")?;
    match answer.kind {
        _ if answer
            .answers
            .iter()
            .any(|r| matches!(*r.data, Data::Cname(_))) =>
        {
            return Err("the name is a CNAME");
        }
        AnswerKind::Referral => return Err("the name is delegated"),
        AnswerKind::Expired => return Err("the zone has expired"),
        _ => {}
    }
    let full_name = snapshot.domain().child(question.first_label()).ok();
    let is_bare =
        question.labels().count() == 1 && section < 2 && head(snapshot, question.wire()).is_none();
    let subject = full_name.as_ref().filter(|_| is_bare).unwrap_or(question);
    if subject.wire().len() > LONG_NAME {
        return Err("the name is too long for the kernel");
    }
    let found = suffixes(subject.wire())
        .take(1 + MAX_ANCESTORS)
        .filter_map(|suffix| Some((suffix == subject.wire(), head(snapshot, suffix)?)))
        .find(|(is_subject, (_, may_be_skipped))| *is_subject || !may_be_skipped)
        .map(|(is_subject, (head, _))| (is_subject, head));
    let is_answered = |head: &Head, section| {
        let section = head
            .sections
            .read::<Section>(section * size_of::<Section>());
        section.is_ok_and(|section| section.is_answered != 0)
    };
    match found {
        Some((true, head)) if !is_answered(&head, section) => return Err(TOO_LARGE),
        Some((true, _)) => {}
        Some((false, head))
            if head.flags & Head::NOTHING_BELOW != 0 && question.labels().count() > 1 => {}
        _ => return Err("the name is under a wildcard or in a subnet smaller than its zone"),
    }
    let soa_len = answer.authority.first().map_or(0, |soa| {
        let mut buffer = Vec::new();
        let owner = if is_bare {
            Owner::Spelled(soa.owner)
        } else {
            QUESTION
        };
        write_record(&mut buffer, owner, soa.ttl, &soa.data);
        buffer.len()
    });
    (soa_len <= LongEntry::CAPACITY)
        .then_some(())
        .ok_or(TOO_LARGE)
}

/// A name's head, and whether it may lie in a block, where the search for an ancestor misses it.
fn head(snapshot: &Snapshot, wire: &[u8]) -> Option<(Head, bool)> {
    let node = snapshot.table().get(wire)?;
    name(snapshot, wire, node, &mut Vec::new()).map(|c| (c.head, c.sole_record.is_some()))
}
