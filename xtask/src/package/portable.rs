//! Making the packaged program run on RHEL 8 and SLES 15.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use fabricdns_tests::{find_tool, tools_dir};

use crate::{
    build, setup,
    shell::{Checked, cargo, target_dir},
};

/// The release build, linked with glibc 2.28 if that can be had.
pub fn build() -> Result<PathBuf> {
    let root = tools_dir().join("conda").join(setup::OLD_GLIBC_ROOT);
    if !root.exists() && find_tool("micromamba").is_none() {
        eprintln!(
            "Linking with this machine's glibc; with micromamba on PATH it would be RHEL 8's."
        );
        return build::release();
    }
    setup::install(&[&[setup::OLD_GLIBC]])?;
    let root = root.display();
    // These flags reach only the last step, so the rest is shared with `cargo xtask build`.
    cargo()
        .args(["rustc", "--locked", "--release", "--package=fabricdns"])
        .args(["--bin=fabricdns", "--"])
        .arg(format!("-Clink-arg=--sysroot={root}"))
        // In spite of the sysroot, the C compiler would first look in its own system's directories.
        .arg(format!("-Clink-arg=-B{root}/usr/lib64"))
        .arg(format!("-Lnative={root}/usr/lib64"))
        // The compiler's libgcc_s needs the newer glibc, but each system brings its own.
        .arg("-Clink-arg=-Wl,--allow-shlib-undefined")
        .checked()?;
    Ok(target_dir()?.join("release/fabricdns"))
}

/// The oldest glibc that runs the program, such as `2.28`.
pub fn glibc_needed(program: &Path) -> Result<String> {
    let versions = Command::new("readelf")
        .arg("--version-info")
        .arg(program)
        .text()?;
    let minor = newest_minor(&versions)
        .with_context(|| format!("{} is not linked with glibc", program.display()))?;
    Ok(format!("2.{minor}"))
}

fn newest_minor(versions: &str) -> Option<u32> {
    (versions.split_whitespace())
        .filter_map(|word| match word {
            "GLIBC_ABI_DT_RELR" => Some(36),
            _ => word
                .strip_prefix("GLIBC_2.")?
                .split('.')
                .next()?
                .parse()
                .ok(),
        })
        .max()
}

#[cfg(test)]
mod tests {
    use super::newest_minor;

    #[test]
    fn the_newest_symbol_decides_which_glibc_is_needed() {
        for (versions, minor) in [
            (
                "Name: GLIBC_2.2.5 Name: GLIBC_2.34 Name: GCC_4.2.0",
                Some(34),
            ),
            ("Name: GLIBC_2.4 Name: GLIBC_2.38", Some(38)),
            ("Name: GLIBC_2.34 Name: GLIBC_ABI_DT_RELR", Some(36)),
            ("Name: GCC_4.2.0", None),
        ] {
            assert_eq!(newest_minor(versions), minor, "{versions}");
        }
    }
}
