//! Slurm's controllers, and the SRV records by which config-less nodes find them.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use anyhow::Result;
use dns_wire::{Data, Name, RecordType};

use super::nodes::add_node;
use crate::{
    formats::collector::{Collector, Location, is_local_name},
    inventory::{Place, Role, controller_service, unusable_kind},
};

#[derive(Default)]
pub struct Controller {
    /// Several in `a,b(address)`, where the address moves to whichever machine is active.
    pub names: String,
    pub address: Option<String>,
    pub place: Place,
}

/// The controllers come in order of priority, after the nodes.
pub fn add_all(controllers: &[Controller], port: u16, out: &mut Collector<'_>) -> Result<()> {
    let names = controllers
        .iter()
        .filter_map(|c| out.host_name(&c.names).ok());
    let names: HashSet<_> = names.collect();
    let as_nodes = (out.reading.statements.iter())
        .filter(|statement| names.contains(&statement.name))
        .filter_map(|statement| Some((statement.name.clone(), statement.data.address()?)))
        .collect();
    for (priority, controller) in (0u16..).zip(controllers) {
        controller.add(priority, port, &as_nodes, out)?;
    }
    Ok(())
}

impl Controller {
    /// Nodes connect to the SRV record's target, so that must have the controller's address.
    fn add(
        &self,
        priority: u16,
        port: u16,
        as_nodes: &HashMap<Name, IpAddr>,
        out: &mut Collector<'_>,
    ) -> Result<()> {
        out.place = self.place;
        let add_service =
            |target: &Name, out: &mut Collector<'_>| service(priority, port, target, out);
        let address = self.address.as_deref().filter(|text| !text.is_empty());
        if address.is_none() && self.names.contains(',') {
            for name in self.names.split(',') {
                add_node(name, None, None, out)?;
                out.host_name(name)
                    .map_or(Ok(()), |name| add_service(&name, out))?;
            }
            return Ok(());
        }
        let name = out.host_name(&self.names).ok();
        let location = out.location(address.unwrap_or(&self.names));
        // A machine that is a node too keeps the node's address.
        let is_elsewhere = |name| match (as_nodes.get(name), &location) {
            (Some(own), Ok(Location::Address(address))) => own != address,
            _ => false,
        };
        let name = (name.as_ref()).filter(|name| !is_local_name(name) && !is_elsewhere(*name));
        match (name, location) {
            (Some(name), location) => {
                add_node(&self.names, None, address, out)?;
                match location {
                    Ok(Location::Name(target)) if !is_local_name(&target) => {
                        add_service(&target, out)
                    }
                    _ => add_service(name, out),
                }
            }
            // A cluster of one machine has nothing for other nodes to find.
            (None, Ok(Location::Name(target))) if is_local_name(&target) => Ok(()),
            (None, Ok(Location::Address(address))) if unusable_kind(address).is_some() => Ok(()),
            (None, Ok(Location::Name(target))) => {
                out.reference(target.clone(), target.clone())?;
                add_service(&target, out)
            }
            (None, Ok(Location::Address(address))) => {
                let name = out.host_name(&format!("slurmctld{priority}"));
                let name =
                    name.map_err(|cause| out.error(format_args!("no SRV target: {cause}")))?;
                out.address(name.clone(), address, Role::Alias)?;
                add_service(&name, out)
            }
            // For its warning.
            (None, Err(_)) => {
                controller_service(out.domain)
                    .into_iter()
                    .for_each(|service| out.faulty(service));
                let first = self.names.split(',').next().unwrap_or_default();
                add_node(first, None, address, out)
            }
        }
    }
}

fn service(priority: u16, port: u16, target: &Name, out: &mut Collector<'_>) -> Result<()> {
    let service = controller_service(out.domain);
    let service = service.map_err(|cause| out.error(format_args!("no SRV name: {cause}")))?;
    let mut wire = [priority, 0, port].map(u16::to_be_bytes).concat();
    wire.extend(target.wire());
    let data = Data::from_wire(RecordType::SRV, &wire)?;
    out.record(service, None, data, Role::Plain)
}
