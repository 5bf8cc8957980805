//! Finds a question's records in the tables, and builds the reply after the question.

use crate::{
    Outcome,
    bytes::{Bytes, Packet, WORD},
    frame,
    layout::{
        self, Entry, Head, LONG_NAME, LongEntry, Patch, SHORT_NAME, Section, Settings, Tables,
    },
    query::{self, OPT, OPT_LEN},
    scratch::{Scratch, at},
};

/// The UDP payload size that replies advertise, which avoids fragments on any usual link.
pub const EDNS_PAYLOAD: u16 = 1232;
/// How far up a missing name's zone is looked for: enough for any address under ip6.arpa.
pub const MAX_ANCESTORS: usize = 32;

/// RD and CD.
const ECHOED_FLAGS: u16 = 0x0110;
const NXDOMAIN: u16 = 3;
const POINTER: usize = 0xc000;

/// Builds in `scratch` the reply to a packet that [`frame::sniff`] picked. The packet is only read.
#[inline(always)]
pub fn prepare(
    packet: &mut Packet<'_>,
    ifindex: u32,
    settings: &Settings,
    tables: &impl Tables,
    scratch: &mut Scratch,
) -> Result<Outcome, Outcome> {
    frame::read(packet, scratch)?;
    frame::admit(scratch, ifindex, settings)?;
    query::read(scratch)?;
    let outcome = look_up(settings, tables, scratch)?;
    finish(outcome, settings, scratch)?;
    Ok(outcome)
}

#[inline(always)]
fn look_up(
    settings: &Settings,
    tables: &impl Tables,
    scratch: &mut Scratch,
) -> Result<Outcome, Outcome> {
    let outcome = if append_records(tables, scratch)? {
        if scratch.count.get() > 0 {
            return Ok(Outcome::Answer);
        }
        Outcome::NoData
    } else if scratch.name_len.get() == usize::from(scratch.name.field::<u8, 0>()) + 2 {
        return look_up_bare_label(settings, tables, scratch);
    } else {
        find_ancestor(tables, scratch)?;
        Outcome::NxDomain
    };

    let apex = |scratch: &Scratch| scratch.name_len.get() - scratch.apex_len.get();
    if has_flag(scratch, Head::OWN_SOA) {
        let soa = tables.soa(scratch.name.window(apex(scratch))?);
        append_soa(soa.ok_or(Outcome::NotInKernel)?, scratch)?;
    } else {
        append_soa(&settings.domain_soa, scratch)?;
    }
    let pointer = (POINTER | (at::NAME - at::MESSAGE + apex(scratch))) as u16;
    scratch
        .datagram
        .write(scratch.question_end.get(), pointer.to_be())?;
    Ok(outcome)
}

#[inline(always)]
fn look_up_bare_label(
    settings: &Settings,
    tables: &impl Tables,
    scratch: &mut Scratch,
) -> Result<Outcome, Outcome> {
    let label_end = usize::from(scratch.name.field::<u8, 0>()) + 1;
    let full_len = label_end + usize::from(settings.domain_len);
    let wants_address = scratch.section.get() < 2;
    if !wants_address || settings.domain_len == 0 || full_len > LONG_NAME {
        return Err(Outcome::NotInKernel);
    }
    scratch.name.copy_from(label_end, &settings.domain)?;
    scratch.name_len.set(full_len);
    let is_found = append_records(tables, scratch);
    // The trace shows the name as it was asked.
    let label_end = usize::from(scratch.name.field::<u8, 0>()) + 1;
    scratch.name.write(label_end, 0u8)?;
    if !is_found? || !has_flag(scratch, Head::BARE_LABEL) {
        return Err(Outcome::NotInKernel);
    }
    if scratch.count.get() > 0 {
        return Ok(Outcome::Answer);
    }
    append_soa(&settings.bare_label_soa, scratch)?;
    Ok(Outcome::NoData)
}

/// Appends the name's records of the wanted type, and says whether the name is in the tables.
#[inline(always)]
fn append_records(tables: &impl Tables, scratch: &mut Scratch) -> Result<bool, Outcome> {
    if scratch.name_len.get() <= SHORT_NAME {
        if append_from_block(tables, scratch)? {
            return Ok(true);
        }
        let Some(entry) = tables.short(scratch.name.window(0)?) else {
            return Ok(false);
        };
        if entry.head.flags & Head::SEE_LONG == 0 {
            append_section(entry, scratch)?;
            return Ok(true);
        }
    }
    let Some(entry) = tables.long(scratch.name.window(0)?) else {
        return Ok(false);
    };
    append_section(entry, scratch)?;
    Ok(true)
}

#[inline(always)]
fn append_from_block(tables: &impl Tables, scratch: &mut Scratch) -> Result<bool, Outcome> {
    scratch
        .block_key
        .copy_from(0, scratch.name.window::<SHORT_NAME>(0)?)?;
    let Some(member) = layout::take_number(&mut scratch.block_key) else {
        return Ok(false);
    };
    scratch.member.set(member);
    let Some(block) = tables.block(&scratch.block_key) else {
        return Ok(false);
    };
    let member = scratch.member.get();
    if block.members.read::<u8>(member / 8)? >> (member % 8) & 1 == 0 {
        return Ok(false);
    }
    append_section(&block.entry, scratch)?;
    if scratch.count.get() > 0 {
        let patch = block
            .patches
            .read::<u32>(scratch.member.get() * size_of::<Patch>())?;
        let records = scratch.question_end.get();
        scratch
            .datagram
            .write(records + usize::from(block.entry.head.patch_at), patch)?;
    }
    Ok(true)
}

/// Climbs to the closest ancestor that has an entry, and succeeds if nothing else is below it.
/// Blocks are not searched: their members have no wildcard or zone of their own to say otherwise.
#[inline(always)]
fn find_ancestor(tables: &impl Tables, scratch: &mut Scratch) -> Result<(), Outcome> {
    scratch.ancestor.set(0);
    for _ in 0..MAX_ANCESTORS {
        let child = scratch.ancestor.get();
        let label = usize::from(scratch.name.read::<u8>(child)?);
        if label == 0 {
            break;
        }
        let start = child + 1 + label;
        scratch.ancestor.set(start);
        let head = if scratch.name_len.get().wrapping_sub(start) <= SHORT_NAME {
            tables
                .short(scratch.name.window(start)?)
                .map(|e| (e.head.flags, e.head.apex_len))
        } else {
            tables
                .long(scratch.name.window(start)?)
                .map(|e| (e.head.flags, e.head.apex_len))
        };
        if let Some((flags, apex_len)) = head {
            scratch.flags.set(flags.into());
            scratch.apex_len.set(apex_len.into());
            if has_flag(scratch, Head::NOTHING_BELOW) {
                return Ok(());
            }
            break;
        }
    }
    Err(Outcome::NotInKernel)
}

#[inline(always)]
fn has_flag(scratch: &Scratch, flag: u8) -> bool {
    scratch.flags.get() & usize::from(flag) != 0
}

#[inline(always)]
fn append_section<const N: usize>(entry: &Entry<N>, scratch: &mut Scratch) -> Result<(), Outcome> {
    let at = scratch.section.get() * size_of::<Section>();
    let section = entry.head.sections.read::<Section>(at)?;
    scratch.flags.set(entry.head.flags.into());
    scratch.apex_len.set(entry.head.apex_len.into());
    scratch.count.set(section.count.into());
    append(section, &entry.records, scratch)
}

#[inline(always)]
fn append_soa(soa: &LongEntry, scratch: &mut Scratch) -> Result<(), Outcome> {
    append(
        soa.head.sections.field::<Section, 0>(),
        &soa.records,
        scratch,
    )
}

#[inline(always)]
fn append<const N: usize>(
    section: Section,
    records: &Bytes<N>,
    scratch: &mut Scratch,
) -> Result<(), Outcome> {
    if section.is_answered == 0 {
        return Err(Outcome::NotInKernel);
    }
    let (from, len) = (usize::from(section.start), usize::from(section.len));
    let to = scratch.question_end.get();
    scratch.datagram_len.set(to + len);
    for at in (0..N).step_by(WORD) {
        if at >= len {
            break;
        }
        scratch
            .datagram
            .write(to + at, records.read::<u64>(from + at)?)?;
    }
    Ok(())
}

/// Adds the OPT record, and turns the query's header into the reply's.
#[inline(always)]
fn finish(outcome: Outcome, settings: &Settings, scratch: &mut Scratch) -> Result<(), Outcome> {
    let edns = scratch.edns.get().checked_sub(1);
    if let Some(ttl) = edns {
        let start = scratch.datagram_len.get();
        let root_type_and_size = u64::from(OPT) << 40 | u64::from(EDNS_PAYLOAD) << 24;
        scratch.datagram.write(start, root_type_and_size.to_be())?;
        scratch
            .datagram
            .write(start + 5, ((ttl as u64) << 32).to_be())?;
        scratch.datagram_len.set(start + OPT_LEN);
    }
    let (answers, authority, code) = match outcome {
        Outcome::Answer => (scratch.count.get() as u16, 0, 0),
        Outcome::NxDomain => (0, 1, NXDOMAIN),
        _ => (0, 1, 0),
    };
    let echoed = u16::from_be(scratch.datagram.field::<u16, { at::FLAGS }>()) & ECHOED_FLAGS;
    let flags = settings.reply_flags | echoed | code;
    scratch
        .datagram
        .set_field::<u16, { at::FLAGS }>(flags.to_be());
    let counts = query::counts(answers, authority, edns.is_some().into());
    scratch.datagram.set_field::<u64, { at::COUNTS }>(counts);
    Ok(())
}
