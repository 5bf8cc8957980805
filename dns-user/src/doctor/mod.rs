//! Finds what keeps this machine from serving well, and says how to fix it.

use std::fmt;

use crate::{config::Config, control::Status};

#[derive(Debug, Default, serde::Serialize)]
pub struct Report {}

impl Report {
    pub fn is_healthy(&self) -> bool {
        todo!()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

pub async fn run(_config: &Config, _status: Option<&Status>) -> Report {
    todo!()
}
