//! Which settings a running daemon can take on.

use crate::config::Config;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reloaded {
    pub serial: u32,
    pub hosts: usize,
    /// The settings that have changed, but stay as they were until a restart.
    pub needs_restart: Vec<&'static str>,
}

/// Puts back the settings that only a restart can change, and names those that differed.
pub(super) fn hold_fixed(running: &Config, new: &mut Config) -> Vec<&'static str> {
    fn hold<T: Clone + PartialEq>(running: &T, new: &mut T) -> bool {
        std::mem::replace(new, running.clone()) != *running
    }
    let fixed = [
        ("domain", hold(&running.domain, &mut new.domain)),
        ("interfaces", hold(&running.interfaces, &mut new.interfaces)),
        ("listen", hold(&running.listen, &mut new.listen)),
        ("mode", hold(&running.mode, &mut new.mode)),
        ("loopback", hold(&running.loopback, &mut new.loopback)),
        ("metrics", hold(&running.metrics, &mut new.metrics)),
        ("edits", hold(&running.edits_etcd, &mut new.edits_etcd)),
        ("state_dir", hold(&running.state_dir, &mut new.state_dir)),
        ("pin_dir", hold(&running.pin_dir, &mut new.pin_dir)),
    ];
    let differing = fixed.into_iter().filter(|&(_, differs)| differs);
    differing.map(|(name, _)| name).collect()
}
