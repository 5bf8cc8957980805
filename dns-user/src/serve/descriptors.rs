//! Divides the process's file descriptors, so that no kind of client can use them all up.

use std::{num::NonZero, sync::LazyLock, thread};

use dns_names::limits;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const MAX_UDP_THREADS: usize = 64;
/// Leaves each thread's sockets, one for each listen address, a small part of the reserve.
const DESCRIPTORS_PER_UDP_THREAD: usize = 256;
/// The usual soft limit, assumed if the real one cannot be read.
const USUAL_LIMIT: u64 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub udp_threads: usize,
    pub tcp_connections: usize,
    /// Questions out at upstreams. Each has one socket for certain.
    pub flights: usize,
    /// Sockets for asking a second upstream while the first may still answer.
    pub spare_sockets: usize,
}

/// The first use raises the soft descriptor limit to the hard one.
pub static BUDGET: LazyLock<Budget> = LazyLock::new(|| {
    let limit = usize::try_from(raise_limit()).unwrap_or(usize::MAX);
    let budget = Budget::within(
        limit,
        thread::available_parallelism().map_or(1, NonZero::get),
    );
    if budget.tcp_connections < limits::TCP_CONNECTIONS {
        log::warn!(
            "the limit of {limit} open files allows only {} TCP connections and {} questions at \
             upstreams; raise it with LimitNOFILE or `ulimit -n`",
            budget.tcp_connections,
            budget.flights
        );
    }
    budget
});

impl Budget {
    fn within(limit: usize, cores: usize) -> Self {
        // Listeners, sources, the state directory, BPF objects and control clients.
        let reserve = (limit / 4).max(64);
        let usable = limit.saturating_sub(reserve).max(6);
        let tcp_connections = (usable / 3).min(limits::TCP_CONNECTIONS);
        let upstream = usable - tcp_connections;
        let flights = (upstream - upstream / 4).min(limits::FORWARDED_IN_FLIGHT);
        Self {
            udp_threads: cores
                .min(limit / DESCRIPTORS_PER_UDP_THREAD)
                .clamp(1, MAX_UDP_THREADS),
            tcp_connections,
            flights,
            spare_sockets: (upstream - flights).min(limits::FORWARDED_IN_FLIGHT),
        }
    }
}

fn raise_limit() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return USUAL_LIMIT;
    };
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_high_descriptor_limit_gives_the_documented_limits() {
        let budget = Budget::within(65_536, 8);
        assert_eq!(
            (budget.udp_threads, budget.tcp_connections, budget.flights),
            (8, 4096, 8192)
        );
    }

    #[test]
    fn clients_never_get_more_than_three_quarters_of_the_descriptors() {
        for limit in [128, 256, 1024, 4096, 20_000] {
            let budget = Budget::within(limit, 128);
            let total = budget.tcp_connections + budget.flights + budget.spare_sockets;
            assert!(total <= limit * 3 / 4, "{limit}: {budget:?}");
            assert!(budget.tcp_connections > 1 && budget.flights > 1 && budget.spare_sockets > 0);
        }
    }
}
