//! The output of `scontrol show nodes --json`.

use anyhow::Result;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Collector, Format,
    json::{self, Lines, Text},
    slurm::add_node,
};

pub(super) const FORMAT: Format = Format {
    name: "scontrol",
    detect: |text| json::has_key(text, "nodes"),
    parse,
};

const PRODUCER: &str = "scontrol show nodes --json";

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    errors: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Node<'a> {
    name: Option<Text<'a>>,
    hostname: Option<Text<'a>>,
    address: Option<Text<'a>>,
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let reply: Reply = json::parse(text, PRODUCER, out)?;
    // Without its controller scontrol still prints a list, which is not an empty cluster.
    if reply.errors.is_some_and(|errors| !errors.is_empty()) {
        return Err(out.error(format_args!("`{PRODUCER}` reported errors; run it again")));
    }
    let mut lines = Lines::new(text);
    for (number, node) in (1..).zip(&reply.nodes) {
        let fields = [&node.name, &node.hostname, &node.address];
        let first = fields.into_iter().flatten().next();
        out.move_to(first.map_or(0, |field| lines.of(field)));
        // A field that is not a string must not pass for one that is left out.
        let [name, hostname, address] = fields.map(|field| {
            let text = field.as_ref()?.get().unwrap_or("(not a string)");
            Some(text).filter(|text| !text.is_empty())
        });
        match name {
            Some(name) => add_node(name, hostname, address, out)?,
            None => out.warn(format_args!("node number {number} has no name; skipped")),
        }
    }
    Ok(())
}
