//! A temporary directory that does not outlive its process.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

/// A directory that is removed on drop, and also when this process is killed.
pub struct Scratch {
    path: PathBuf,
    /// Removes the directory once its standard input closes.
    janitor: Child,
}

impl Default for Scratch {
    fn default() -> Self {
        let path = tempfile::Builder::new()
            .prefix("fabricdns-lab-")
            // Some tests run programs as other users.
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .expect("cannot make a temporary directory")
            .keep();
        let janitor = Command::new("sh")
            .args([
                "-c",
                r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#,
            ])
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the reach of Ctrl-C.
            .process_group(0)
            .spawn()
            .expect("cannot start sh");
        Self { path, janitor }
    }
}

impl Scratch {
    pub fn dir(&self) -> &Path {
        &self.path
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file in place, making its directories, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| fs::write(&path, contents))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the janitor's standard input first.
        let _ = self.janitor.wait();
    }
}
