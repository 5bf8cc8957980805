//! Before Linux 5.11, maps count as locked memory, and one past the limit is "not permitted".

use std::io;

use aya::util::KernelVersion;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

/// As far as that takes no privilege. aya lifts the limit altogether if it may.
pub(super) fn raise_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_MEMLOCK) {
        let _ = setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard);
    }
}

/// Names the limit in the refusal of a map, if it can be the cause.
pub(super) fn blame(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let mut causes = error
        .chain()
        .filter_map(|it| it.downcast_ref::<io::Error>());
    let is_suspect = causes.any(|cause| cause.raw_os_error() == Some(libc::EPERM))
        && KernelVersion::current().is_ok_and(|it| it < KernelVersion::new(5, 11, 0));
    match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((limit, _)) if is_suspect && limit != RLIM_INFINITY => error.context(format!(
            "this kernel counts maps as locked memory, which is limited to {} KiB \
             (use `ulimit -l unlimited` or LimitMEMLOCK=infinity)",
            limit / 1024
        )),
        _ => error,
    }
}
