//! One of the Debian kernels that setup has unpacked.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fabricdns_tests::{tool, workspace_dir};

use super::arch::Arch;
use crate::{
    setup::{self, Archive},
    shell::Checked,
};

pub struct Kernel {
    pub release: String,
    pub image: PathBuf,
    headers: PathBuf,
    module_files: Vec<PathBuf>,
    /// The paths that the modules which are built in would have, one a line.
    built_in: String,
}

pub struct Module {
    pub name: String,
    pub object: Vec<u8>,
}

impl Kernel {
    pub fn find(archive: Archive, series: &'static str) -> Result<Self> {
        let (root, release) = (archive.root(), setup::kernel_release(archive, series)?);
        let modules = ["lib/modules", "usr/lib/modules"]
            .map(|dir| root.join(dir).join(&release))
            .into_iter()
            .find(|dir| dir.exists())
            .with_context(|| format!("Linux {release} has no modules"))?;
        Ok(Self {
            image: root.join(format!("boot/vmlinuz-{release}")),
            headers: root.join(format!("usr/src/linux-headers-{release}")),
            module_files: files_below(&modules)?,
            built_in: fs::read_to_string(modules.join("modules.builtin"))?,
            release,
        })
    }

    /// Builds the modules in `modules/` below `dir`, and returns their files.
    pub fn build_own_modules(&self, arch: Arch, dir: &Path) -> Result<Vec<PathBuf>> {
        let dir = dir.join("modules").join(&self.release);
        fs::create_dir_all(&dir)?;
        for source in files_below(&workspace_dir().join("xtask/src/vm/modules"))? {
            let (text, copy) = (
                fs::read(&source)?,
                dir.join(source.file_name().unwrap_or_default()),
            );
            // make goes by the time of the last change.
            if fs::read(&copy).ok().as_ref() != Some(&text) {
                fs::write(copy, text)?;
            }
        }
        // The headers' own Makefile looks for the common one in /usr/src.
        let headers = self.headers.display().to_string();
        let (stem, _arch) = headers.rsplit_once('-').context("no architecture")?;
        Command::new("make")
            .args(["-C", &headers, "-f", &format!("{stem}-common/Makefile")])
            .arg(format!("M={}", dir.display()))
            .arg(format!("CROSS_COMPILE={}-", arch.triplet()))
            .args(["CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"])
            .quietly()?;
        let mut files = files_below(&dir)?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "ko"));
        Ok(files)
    }

    /// The modules and what they depend on, in an order in which they can be loaded.
    pub fn modules(&self, names: &[&str]) -> Result<Vec<Module>> {
        let mut modules = Vec::new();
        for name in names {
            self.add_module(name, &mut modules)?;
        }
        Ok(modules)
    }

    fn add_module(&self, name: &str, modules: &mut Vec<Module>) -> Result<()> {
        let is_it = |path: &Path| path.file_prefix().is_some_and(|prefix| prefix == name);
        if modules.iter().any(|module| module.name == name)
            || self.built_in.lines().map(Path::new).any(is_it)
        {
            return Ok(());
        }
        let file = (self.module_files.iter())
            .find(|file| is_it(file))
            .with_context(|| format!("Linux {} has no module {name}", self.release))?;
        let object = read_module(file)?;
        let depends = (object.split(|&byte| byte == 0))
            .find_map(|field| field.strip_prefix(b"depends="))
            .unwrap_or_default();
        for dependency in str::from_utf8(depends)?.split_terminator(',') {
            self.add_module(dependency, modules)?;
        }
        let name = name.to_owned();
        modules.push(Module { name, object });
        Ok(())
    }
}

fn read_module(file: &Path) -> Result<Vec<u8>> {
    if file.extension().is_none_or(|extension| extension != "xz") {
        return Ok(fs::read(file)?);
    }
    let output = Command::new(tool("busybox"))
        .arg("xzcat")
        .arg(file)
        .output()?;
    ensure!(output.status.success(), "cannot unpack {}", file.display());
    Ok(output.stdout)
}

fn files_below(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_below(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    Ok(files)
}
