//! slurm.conf: its nodes, and its controllers with the SRV records for config-less Slurm.

mod controllers;
mod nodes;
mod syntax;

use anyhow::Result;

pub(super) use self::nodes::add_node;
use self::{
    controllers::Controller,
    nodes::NodeLine,
    syntax::{Pairs, included, is_any, logical_lines},
};
use super::{
    Collector, Format,
    text::{opening_lines, quoted},
};
use crate::limits;

pub(super) const FORMAT: Format = Format {
    name: "slurm",
    detect,
    parse,
};

const DEFAULT_PORT: u16 = 6817;

fn detect(text: &str) -> bool {
    const KEYS: [&str; 5] = [
        "NodeName",
        "ClusterName",
        "SlurmctldHost",
        "ControlMachine",
        "PartitionName",
    ];
    let has_key = |line: &str| {
        line.split_once('=')
            .is_some_and(|(key, _)| is_any(key.trim(), &KEYS))
    };
    let is_include = |line| included(line).is_some_and(|path| !path.contains(' '));
    opening_lines(text).any(has_key) || opening_lines(text).next().is_some_and(is_include)
}

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    let mut cluster = Cluster::default();
    cluster.read(text, out)?;
    nodes::add_all(&cluster.node_lines, out)?;
    cluster.add_controllers(out)
}

#[derive(Default)]
struct Cluster {
    name: Option<String>,
    port: Option<u16>,
    /// Expanded only once all of them are counted.
    node_lines: Vec<NodeLine>,
    /// In order of priority.
    controllers: Vec<Controller>,
    /// What older files have in place of `controllers`.
    primary: Controller,
    backup: Controller,
}

impl Cluster {
    fn read(&mut self, text: &str, out: &mut Collector<'_>) -> Result<()> {
        for (number, line) in logical_lines(text) {
            out.move_to(number);
            if let Some(path) = included(&line) {
                let path = match &self.name {
                    Some(cluster) => path.replace("%c", cluster),
                    None if path.contains("%c") => {
                        return Err(out.error("%c is used before ClusterName is set"));
                    }
                    None => path.to_owned(),
                };
                out.include(&path, |text, out| self.read(text, out))?;
                continue;
            }
            match Pairs(&line).next() {
                Some((key, names)) if is_any(key, &["NodeName"]) => {
                    if !is_any(names, &["DEFAULT"]) {
                        self.node_lines.extend(NodeLine::parse(&line, out)?);
                    }
                }
                Some(_) => Pairs(&line).for_each(|(key, value)| self.set(key, value, out)),
                None if line.trim().is_empty() => {}
                None => out.warn("the line is not of the form Key=value; skipped"),
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &str, out: &mut Collector<'_>) {
        let place = out.place;
        match key.to_ascii_lowercase().as_str() {
            "clustername" => {
                self.name = Some(value.chars().take(255).collect::<String>().to_lowercase())
            }
            "slurmctldport" => {
                // Of a range of ports, any will do.
                let first = value.split('-').next().and_then(|port| port.parse().ok());
                self.port = first.filter(|&port| port != 0);
                if self.port.is_none() {
                    let value = quoted(value);
                    out.warn(format_args!(
                        "SlurmctldPort {value} is not a port; {DEFAULT_PORT} is used"
                    ));
                }
            }
            "slurmctldhost" if self.controllers.len() >= limits::RECORDS_PER_NAME => {
                out.warn("there are too many controllers; line skipped");
            }
            "slurmctldhost" => {
                let split = value.strip_suffix(')').and_then(|v| v.split_once('('));
                self.controllers.push(Controller {
                    names: split.map_or(value, |(names, _)| names).to_owned(),
                    address: split.map(|(_, address)| address.to_owned()),
                    place,
                });
            }
            "controlmachine" => (self.primary.names, self.primary.place) = (value.into(), place),
            "backupcontroller" => (self.backup.names, self.backup.place) = (value.into(), place),
            "controladdr" => self.primary.address = Some(value.into()),
            "backupaddr" => self.backup.address = Some(value.into()),
            "nodeaddr" | "nodehostname" => out.warn(format_args!(
                "{key} is on a line that does not start with NodeName; is a `\\` missing above?"
            )),
            _ => {}
        }
    }

    fn add_controllers(mut self, out: &mut Collector<'_>) -> Result<()> {
        if self.controllers.is_empty() {
            let older = [self.primary, self.backup].into_iter();
            self.controllers
                .extend(older.filter(|c| !c.names.is_empty()));
        }
        controllers::add_all(&self.controllers, self.port.unwrap_or(DEFAULT_PORT), out)
    }
}
