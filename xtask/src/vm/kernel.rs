//! One of the Debian kernels that setup has unpacked.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fabricdns_tests::{tool, tools_dir};

pub struct Kernel {
    pub series: String,
    pub release: String,
    pub image: PathBuf,
    module_files: Vec<PathBuf>,
    /// The paths that the modules which are built in would have, one a line.
    built_in: String,
}

pub struct Module {
    pub name: String,
    pub object: Vec<u8>,
}

impl Kernel {
    /// The newest of the series.
    pub fn find(series: &str) -> Result<Self> {
        let root = tools_dir().join("debian");
        let numbers = |release: &String| -> Vec<u32> {
            let parts = release.split(|c: char| !c.is_ascii_digit());
            parts.filter_map(|part| part.parse().ok()).collect()
        };
        let release = files_below(&root.join("boot"))?
            .iter()
            .filter_map(|file| file.file_name()?.to_str()?.strip_prefix("vmlinuz-"))
            .filter(|release| release.starts_with(&format!("{series}.")))
            .map(str::to_owned)
            .max_by_key(numbers)
            .with_context(|| format!("Linux {series} is missing: run `cargo xtask setup --all`"))?;
        let modules = ["lib/modules", "usr/lib/modules"]
            .map(|dir| root.join(dir).join(&release))
            .into_iter()
            .find(|dir| dir.exists())
            .with_context(|| format!("Linux {release} has no modules"))?;
        Ok(Self {
            series: series.to_owned(),
            image: root.join(format!("boot/vmlinuz-{release}")),
            module_files: files_below(&modules)?,
            built_in: fs::read_to_string(modules.join("modules.builtin"))?,
            release,
        })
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
