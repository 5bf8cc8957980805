//! Finding the program under test, and the programs that `cargo xtask setup` installs.

use std::{
    env,
    path::{Path, PathBuf},
};

const PROGRAM_DIRS: [&str; 4] = ["usr/sbin", "usr/bin", "sbin", "bin"];

/// The top of the checkout.
pub fn workspace_dir() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("the package is in a workspace")
}

/// Where setup unpacks Debian packages (in `debian/`) and conda-forge packages (in `conda/`).
pub fn tools_dir() -> PathBuf {
    env::var_os("FABRICDNS_TOOLS")
        .map_or_else(|| workspace_dir().join("target/tools"), PathBuf::from)
}

/// Looks for a program among the unpacked tools, then on the system.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let tools = tools_dir();
    let path = env::var_os("PATH").unwrap_or_default();
    let below = |root: &Path| PROGRAM_DIRS.map(|dir| root.join(dir));
    below(&tools.join("debian"))
        .into_iter()
        .chain([tools.join("conda/bin")])
        .chain(env::split_paths(&path))
        .chain(below(Path::new("/")))
        // RHEL keeps Open MPI off the PATH.
        .chain(["/usr/lib64/openmpi/bin".into()])
        .map(|dir| dir.join(name))
        .find(|program| program.is_file())
}

/// The path of a program that a test cannot do without.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    match find_tool(name) {
        Some(program) => program,
        None => panic!("{name} is missing: run `cargo xtask setup --all`"),
    }
}

/// The program under test.
#[track_caller]
pub fn fabricdns() -> PathBuf {
    env::var_os("FABRICDNS_BIN")
        .expect("FABRICDNS_BIN must name the program under test: run `cargo xtask test`")
        .into()
}
