//! Works out which entries a snapshot needs, or which ones a change touches. No I/O.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Range,
    panic, thread,
};

use dns_ebpf::{
    bytes::{Bytes, STEP, WORD},
    layout::{
        MAX_NAME,
        block::{Block, MAX_MEMBER_RECORDS, NameBuffer, Number},
        page::{Hash, Hasher, Head, Traits, form},
    },
};
use dns_names::{
    catalog,
    inventory::{Node, outside},
    resolution::Rule,
    snapshot::Snapshot,
};
use dns_wire::Name;
use foldhash::fast::RandomState;

use super::compile::{Compiled, Compiler, rule_flag};

/// A quarter of a page.
const MAX_BLOCK_BYTES: usize = 4096;
/// How much longer or shorter than most a member's records may be.
const MAX_DEVIATION: usize = 15;

/// Entries as they lie in a page, each with the hash of its name.
#[derive(Default)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    starts: Vec<(Hash, usize)>,
}

pub(super) type Entry<'a> = (Hash, &'a [u8]);

impl Entries {
    /// For all names and rules. A block lies within one tree, so the two trees get a thread each.
    pub fn of_all(snapshot: &Snapshot, hasher: &Hasher) -> io::Result<Self> {
        let tree = |is_reverse| {
            let names = snapshot.table().iter();
            names.filter(move |(name, _)| name.wire().ends_with(b"\x04arpa\0") == is_reverse)
        };
        thread::scope(|scope| {
            let reverse = thread::Builder::new()
                .spawn_scoped(scope, || Self::build(snapshot, hasher, tree(true), []))?;
            let mut entries = Self::of(snapshot, hasher, tree(false));
            entries.append(reverse.join().unwrap_or_else(|e| panic::resume_unwind(e)));
            Ok(entries)
        })
    }

    fn append(&mut self, other: Self) {
        let offset = self.bytes.len();
        self.bytes.extend(other.bytes);
        (self.starts).extend(other.starts.iter().map(|&(hash, at)| (hash, offset + at)));
        // This sort only merges the two runs.
        self.starts.sort();
    }

    /// For these names, as if there were no others in their blocks, and for all rules.
    pub fn of<'a>(
        snapshot: &'a Snapshot,
        hasher: &Hasher,
        names: impl Iterator<Item = (&'a Name, &'a Node)>,
    ) -> Self {
        // The zones for replicas are in no snapshot, and `never` must not deny them.
        let own_zones = [&*catalog::APEX, &*outside::APEX];
        let rules = (snapshot.resolution().boundaries())
            .filter(|(name, _)| !own_zones.contains(name))
            .chain(own_zones.map(|apex| (apex, Rule::Forward)));
        Self::build(snapshot, hasher, names, rules)
    }

    fn build<'a>(
        snapshot: &'a Snapshot,
        hasher: &Hasher,
        names: impl Iterator<Item = (&'a Name, &'a Node)>,
        rules: impl IntoIterator<Item = (&'a Name, Rule)>,
    ) -> Self {
        let mut builder = Builder {
            compiler: Compiler::new(snapshot),
            hasher,
            entries: Self::default(),
            records: Vec::new(),
        };
        let mut blocks = HashMap::<Box<[u8]>, u32, RandomState>::default();
        let mut numbered = Vec::new();
        let mut buffer = Bytes([0; _]);
        for (name, node) in names {
            if builder.compiler.is_left_out(name, node) {
                continue;
            }
            let Some(number) = block_name(name.wire(), &mut buffer) else {
                builder.add_name(name, node);
                continue;
            };
            let key = &buffer.0[WORD..][..name.wire().len()];
            let block = blocks.get(key).copied().unwrap_or_else(|| {
                let next = blocks.len() as u32;
                blocks.insert(key.into(), next);
                next
            });
            numbered.push((block, number.value(), name, node));
        }
        drop(blocks);
        numbered.sort_unstable_by_key(|&(block, number, ..)| (block, number));
        for members in numbered.chunk_by(|a, b| a.0 == b.0) {
            builder.add_block(members);
        }
        for (name, rule) in rules {
            builder.add_rule(name, rule);
        }
        builder.entries.starts.sort_unstable();
        builder.entries
    }

    /// The entries of `old` and of `new` that the `changed` names bear on.
    pub fn around(changed: HashSet<Name>, snapshots: [&Snapshot; 2], hasher: &Hasher) -> [Self; 2] {
        // A wildcard decides what its parent says of the names below it.
        let wildcards = changed.iter().filter(|name| name.is_wildcard());
        let parents: Vec<_> = wildcards.filter_map(Name::parent).collect();
        // An apex holds its zone's serial.
        let apexes = (changed.iter().chain([snapshots[1].domain()]))
            .flat_map(|name| snapshots.map(|snapshot| snapshot.table().zone_of(name.wire())))
            .filter_map(|zone| Some(zone?.0));

        let mut buffer = Bytes([0; _]);
        let mut keys = HashSet::<Box<[u8]>, RandomState>::default();
        for name in changed.iter().chain(&parents).chain(apexes) {
            keys.insert(match block_name(name.wire(), &mut buffer) {
                Some(_) => buffer.0[WORD..][..name.wire().len()].into(),
                None => name.wire().into(),
            });
        }
        snapshots.map(|snapshot| {
            let (table, mut names) = (snapshot.table(), Vec::new());
            for key in &keys {
                let Some(number) = block_name(key, &mut buffer) else {
                    names.extend(table.get_key_value(key));
                    continue;
                };
                for value in 0..if number.has_tens { 100 } else { 10 } {
                    number.write(&mut buffer, value);
                    names.extend(table.get_key_value(&buffer.0[WORD..][..key.len()]));
                }
            }
            Self::build(snapshot, hasher, names.into_iter(), [])
        })
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// By rising hash.
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        (self.starts.iter()).map(|&(hash, start)| (hash, first_entry(&self.bytes[start..])))
    }
}

fn first_entry(bytes: &[u8]) -> &[u8] {
    let head: Head = bytemuck::pod_read_unaligned(&bytes[..size_of::<Head>()]);
    &bytes[..head.len.into()]
}

/// Takes apart entries that lie one after another, up to any gap.
pub(super) fn read<'a>(mut bytes: &'a [u8], hasher: &Hasher) -> impl Iterator<Item = Entry<'a>> {
    std::iter::from_fn(move || {
        let entry = first_entry(Some(bytes).filter(|bytes| !bytes.is_empty())?);
        bytes = &bytes[entry.len()..];
        let (name, mut len) = (entry.get(size_of::<Head>()..)?, 0);
        while name[len] != 0 {
            len += 1 + usize::from(name[len]);
        }
        Some((hash(hasher, &name[..=len]), entry))
    })
}

fn hash(hasher: &Hasher, name: &[u8]) -> Hash {
    let padded = Bytes::padded(name).expect("longer names get no entry");
    hasher.hash(&padded, name.len())
}

/// For a numbered name, writes that of its block to `buffer`.
fn block_name(name: &[u8], buffer: &mut NameBuffer) -> Option<Number> {
    buffer.0[WORD..][..MAX_NAME]
        .get_mut(..name.len())?
        .copy_from_slice(name);
    let number = Number::find(buffer, 0)?;
    number.write(buffer, 0);
    Some(number)
}

struct Builder<'a, 'h> {
    compiler: Compiler<'a>,
    hasher: &'h Hasher,
    entries: Entries,
    /// Those of the name or the block in hand.
    records: Vec<u8>,
}

struct Member<'a> {
    number: u8,
    name: &'a [u8],
    compiled: Compiled,
    records: Range<usize>,
}

impl<'a> Builder<'a, '_> {
    fn add_rule(&mut self, name: &Name, rule: Rule) {
        if name.wire().len() <= MAX_NAME {
            let flags = rule_flag(rule);
            self.push(name.wire(), form::RULE, Traits { flags, apex_len: 0 }, 0..0);
        }
    }

    fn add_name(&mut self, name: &'a Name, node: &Node) {
        self.records.clear();
        if let Some(compiled) = self.compiler.compile(name, node, &mut self.records) {
            self.push(
                name.wire(),
                form::OWN_ENTRY,
                compiled.traits,
                0..self.records.len(),
            );
        }
    }

    fn add_block(&mut self, names: &[(u32, u8, &'a Name, &Node)]) {
        self.records.clear();
        let compile = |&(_, number, name, node): &(u32, u8, &'a Name, &Node)| {
            let start = self.records.len();
            Some(Member {
                number,
                name: name.wire(),
                compiled: self.compiler.compile(name, node, &mut self.records)?,
                records: start..self.records.len(),
            })
        };
        let members: Vec<_> = names.iter().filter_map(compile).collect();
        let (Some(first), Some(last)) = (members.first(), members.last()) else {
            return;
        };
        let cells = last.number - first.number + 1;
        let (shared, shape) = share(&members, cells, &self.records);

        let (start, prefix_len, suffix_len) = (self.records.len(), shape.prefix, shape.suffix);
        self.records.extend(bytemuck::bytes_of(&Block {
            first: first.number,
            cells,
            cell_len: shape.cell as u8,
            prefix_len: prefix_len as u8,
            suffix_len: suffix_len as u8,
        }));
        if let Some(Range { start, end }) = shared.first().map(|member| member.records.clone()) {
            self.records.extend_from_within(start..start + prefix_len);
            self.records.extend_from_within(end - suffix_len..end);
        }
        let first_cell = self.records.len();
        let end = first_cell + usize::from(cells) * shape.cell;
        self.records.resize(end, Block::NO_SUCH_NAME);
        let mut sharing = shared.iter().peekable();
        for member in &members {
            let cell = first_cell + usize::from(member.number - first.number) * shape.cell;
            let records = member.records.clone();
            if sharing
                .next_if(|next| next.number == member.number)
                .is_some()
            {
                let middle = records.start + prefix_len..records.end - suffix_len;
                self.records[cell] = middle.len() as u8;
                self.records.copy_within(middle, cell + 1);
            } else {
                self.records[cell] = Block::OWN_ENTRY;
                self.push(
                    member.name,
                    form::OWN_ENTRY,
                    member.compiled.traits,
                    records,
                );
            }
        }
        let mut buffer = Bytes([0; _]);
        block_name(first.name, &mut buffer);
        let traits = shared.first().map(|member| member.compiled.traits);
        let name = &buffer.0[WORD..][..first.name.len()];
        self.push(name, form::MEMBER, traits.unwrap_or_default(), start..end);
    }

    fn push(&mut self, name: &[u8], form: usize, traits: Traits, body: Range<usize>) {
        let Entries { bytes, starts } = &mut self.entries;
        let (hash, start) = (hash(self.hasher, name), bytes.len());
        let body_offset = size_of::<Head>() + name.len().next_multiple_of(STEP);
        starts.push((hash, start));
        bytes.extend_from_slice(bytemuck::bytes_of(&Head {
            tag: hash.tag(form),
            len: (body_offset + body.len()) as u16,
            traits,
        }));
        bytes.extend_from_slice(name);
        bytes.resize(start + body_offset, 0);
        bytes.extend_from_slice(&self.records[body]);
    }
}

/// The lengths of the parts of a block.
struct Shape {
    prefix: usize,
    suffix: usize,
    cell: usize,
}

/// Chooses the members whose records go into the block: those that are like the median one.
fn share<'m, 'a>(
    members: &'m [Member<'a>],
    cells: u8,
    records: &[u8],
) -> (Vec<&'m Member<'a>>, Shape) {
    let may_share = |m: &&Member<'_>| m.compiled.may_share && m.records.len() <= MAX_MEMBER_RECORDS;
    let mut shared: Vec<_> = members.iter().filter(may_share).collect();
    let nothing = Shape {
        prefix: 0,
        suffix: 0,
        cell: 1,
    };
    if shared.is_empty() {
        return (shared, nothing);
    }
    let (mut by_len, middle) = (shared.clone(), shared.len() / 2);
    let model = *by_len
        .select_nth_unstable_by_key(middle, |m| m.records.len())
        .1;
    shared.retain(|member| {
        member.compiled.traits == model.compiled.traits
            && member.records.len().abs_diff(model.records.len()) <= MAX_DEVIATION
    });

    let model = &records[model.records.clone()];
    let all = || shared.iter().map(|member| &records[member.records.clone()]);
    let prefix = all().fold(model.len(), |len, other| {
        (model[..len].iter().zip(other).take_while(|(a, b)| a == b)).count()
    });
    let suffix = all().fold(model.len() - prefix, |len, other| {
        let pairs = model.iter().rev().zip(other[prefix..].iter().rev());
        pairs.take(len).take_while(|(a, b)| a == b).count()
    });
    let cell = 1 + all().map(<[u8]>::len).max().unwrap_or(0) - prefix - suffix;
    // A few members that lie far apart take less room in entries of their own.
    let apart = shared.len() * (size_of::<Head>() + shared[0].name.len() + model.len());
    if usize::from(cells) * (cell - 1) > apart.min(MAX_BLOCK_BYTES) {
        return (Vec::new(), nothing);
    }
    (
        shared,
        Shape {
            prefix,
            suffix,
            cell,
        },
    )
}
