//! Making sure that the packaged program runs on RHEL 9.

use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};

use crate::{
    build,
    shell::{Checked, cargo, target_dir},
};

/// RHEL 9 has glibc 2.34.
const NEWEST_MINOR: u32 = 34;

/// The release build, or a static one where this machine's glibc makes that too new.
pub fn build() -> Result<PathBuf> {
    let program = build::release()?;
    let Err(problem) = check(&program) else {
        return Ok(program);
    };
    eprintln!("{problem}; linking statically instead");
    // Naming the target keeps the flag away from procedural macros.
    let target = format!("{ARCH}-unknown-linux-gnu");
    cargo()
        .args(["build", "--locked", "--release", "--package=fabricdns"])
        .args(["--target", &target])
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .checked()?;
    Ok(target_dir()?.join(target).join("release/fabricdns"))
}

pub fn check(program: &Path) -> Result<()> {
    let versions = Command::new("readelf")
        .arg("--version-info")
        .arg(program)
        .text()?;
    match too_new(&versions) {
        Some(version) => bail!("{} needs {version}, which RHEL 9 lacks", program.display()),
        None => Ok(()),
    }
}

/// A version of glibc's symbols that is needed and that RHEL 9 does not have.
fn too_new(versions: &str) -> Option<&str> {
    let words = versions.split_whitespace();
    words
        .filter(|word| word.starts_with("GLIBC_"))
        .find(|version| {
            let minor = version.split('.').nth(1).and_then(|text| text.parse().ok());
            minor.is_none_or(|minor: u32| minor > NEWEST_MINOR)
        })
}

#[cfg(test)]
mod tests {
    use super::too_new;

    #[test]
    fn symbols_after_glibc_2_34_are_found() {
        assert_eq!(
            too_new("Name: GLIBC_2.2.5 Name: GLIBC_2.34 Name: GCC_4.2.0"),
            None
        );
        assert_eq!(
            too_new("Name: GLIBC_2.4 Name: GLIBC_2.38"),
            Some("GLIBC_2.38")
        );
        assert_eq!(
            too_new("Name: GLIBC_ABI_DT_RELR"),
            Some("GLIBC_ABI_DT_RELR")
        );
    }
}
