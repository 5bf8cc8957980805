//! The entry points, each verified when it is first needed.

use std::{
    any::Any,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, anyhow};
use aya::{
    Ebpf,
    programs::{Program, ProgramError, SchedClassifier, Xdp},
};

/// Maps that one part of the daemon uses and [`Programs`] keeps open.
pub(super) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub(super) fn new(maps: T) -> Self {
        Self(Arc::new(Mutex::new(maps)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The kinds of link that have a tc program each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TcEntry {
    Ethernet,
    Loopback,
    InfiniBand,
    Tunnel,
}

pub struct Programs {
    ebpf: Ebpf,
    /// A program names its maps by descriptor, so they must stay open until it is verified.
    _maps: Box<dyn Any + Send + Sync>,
}

impl Programs {
    pub(super) fn new(ebpf: Ebpf, maps: impl Any + Send + Sync) -> Self {
        Self {
            ebpf,
            _maps: Box::new(maps),
        }
    }

    pub fn xdp(&mut self, frags: bool) -> Result<&mut Xdp> {
        let name = if frags {
            "fabricdns_frags"
        } else {
            "fabricdns_xdp"
        };
        let program: &mut Xdp = self.find(name)?.try_into()?;
        verified(name, program.load())?;
        Ok(program)
    }

    pub fn tc(&mut self, entry: TcEntry) -> Result<&mut SchedClassifier> {
        let name = match entry {
            TcEntry::Ethernet => "fabricdns_tc",
            TcEntry::Loopback => "fabricdns_lo",
            TcEntry::InfiniBand => "fabricdns_ipoib",
            TcEntry::Tunnel => "fabricdns_tun",
        };
        let program: &mut SchedClassifier = self.find(name)?.try_into()?;
        verified(name, program.load())?;
        Ok(program)
    }

    /// Has every entry point verified now, so that attaching is quick. A refusal shows then.
    pub fn verify_all(&mut self) {
        for (_, program) in self.ebpf.programs_mut() {
            let _ = match program {
                Program::Xdp(program) => program.load(),
                Program::SchedClassifier(program) => program.load(),
                _ => Ok(()),
            };
        }
    }

    fn find(&mut self, name: &str) -> Result<&mut Program> {
        let program = self.ebpf.program_mut(name);
        program.with_context(|| format!("the BPF object has no program {name}"))
    }
}

fn verified(name: &str, loaded: Result<(), ProgramError>) -> Result<()> {
    let refusal = match loaded {
        Ok(()) | Err(ProgramError::AlreadyLoaded) => return Ok(()),
        Err(ProgramError::LoadError {
            io_error,
            verifier_log,
        }) => {
            let log = verifier_log.to_string();
            log::debug!("the verifier's log for {name}:\n{log}");
            // Statistics follow the line that says what was wrong.
            let is_statistic = |line: &str| {
                line.starts_with("verification time") || line.starts_with("processed ")
            };
            match log.lines().take_while(|line| !is_statistic(line)).last() {
                Some(verdict) => anyhow!(io_error).context(verdict.to_owned()),
                None => anyhow!(io_error),
            }
        }
        Err(error) => anyhow!(error),
    };
    Err(refusal.context(format!("the kernel refuses the program {name}")))
}
