//! Puts the kernel programs on the interfaces, and keeps them there.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
};

use anyhow::Result;
use ipnet::IpNet;

use crate::{
    config::{Config, Mode},
    kernel::{Endpoint, Programs},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InterfaceStatus {
    pub name: String,
    pub mode: Mode,
    pub reason: String,
}

pub struct Links;

impl Links {
    pub async fn new(_config: &Config) -> Result<Self> {
        todo!()
    }
    pub fn listen_addresses(&self) -> Vec<SocketAddr> {
        todo!()
    }
    pub fn server_addresses(&self) -> Vec<IpAddr> {
        todo!()
    }
    pub fn allow(&self, _config: &Config) -> Vec<IpNet> {
        todo!()
    }
    pub fn ports(&self) -> Vec<u16> {
        todo!()
    }
    pub fn wants_kernel(&self) -> bool {
        todo!()
    }
    pub fn endpoints(&self) -> Vec<Endpoint> {
        todo!()
    }
    pub fn attach(&mut self, _programs: Result<Programs>) -> Result<()> {
        todo!()
    }
    pub async fn changed(&mut self) {
        todo!()
    }
    pub fn status(&self) -> Vec<InterfaceStatus> {
        todo!()
    }
    pub fn detach(self) -> Result<()> {
        todo!()
    }
}

pub fn detach_pinned(_pin_dir: &Path) -> Result<usize> {
    todo!()
}
