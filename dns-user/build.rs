//! Compiles the kernel programs, so that the executable embeds them.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    if let Err(problem) = build_programs() {
        println!("cargo::error={problem}");
    }
}

fn build_programs() -> Result<(), String> {
    for input in ["../dns-ebpf/src", "../dns-ebpf/Cargo.toml"] {
        println!("cargo::rerun-if-changed={input}");
    }
    require_tools()?;
    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let architecture = variable("CARGO_CFG_TARGET_ARCH")?;
    let target = match variable("CARGO_CFG_TARGET_ENDIAN")?.as_str() {
        "little" => "bpfel-unknown-none",
        _ => return Err("fabricdns supports little-endian machines only".into()),
    };
    // Builds, checks and lints of every profile share one directory, as the object is the same.
    let target_dir = match out_dir.ancestors().nth(4) {
        Some(outer) => outer.join("programs"),
        None => out_dir.join("programs"),
    };
    let flags = [
        &format!("--cfg=bpf_target_arch=\"{architecture}\""),
        "-Ctarget-cpu=v3",
        "-Clink-arg=--btf",
        // Headers and names are not aligned, and x86-64 and arm64 do not mind.
        "-Clink-arg=--cpu-features=+allows-misaligned-mem-access",
    ];
    let output = Command::new(variable("CARGO")?)
        .args(["build", "--package=dns-ebpf", "--features=programs"])
        .args(["--bins", "--profile=bpf", "-Zbuild-std=core"])
        .args(["--target", target, "--target-dir"])
        .arg(&target_dir)
        // The BPF target ships no `core`, and building one is not yet a stable feature.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .output()
        .map_err(|error| format!("cannot run cargo: {error}"))?;
    if !output.status.success() {
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            println!("cargo::warning={line}");
        }
        return Err("the kernel programs did not compile".into());
    }
    let object = target_dir.join(target).join("bpf/programs");
    fs::copy(&object, out_dir.join("programs.o"))
        .map(drop)
        .map_err(|error| format!("cannot copy {}: {error}", object.display()))
}

fn require_tools() -> Result<(), String> {
    let missing = |tool| format!("{tool} is missing: run `cargo xtask setup` in a checkout");
    let sysroot = Command::new(variable("RUSTC")?)
        .args(["--print", "sysroot"])
        .output()
        .map_err(|error| format!("cannot run rustc: {error}"))?;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&sysroot.stdout).trim());
    if !sysroot.join("lib/rustlib/src/rust/library").is_dir() {
        return Err(missing("rust-src"));
    }
    match Command::new("bpf-linker").arg("--version").output() {
        Ok(_) => Ok(()),
        Err(_) => Err(missing("bpf-linker")),
    }
}

fn variable(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| format!("{name}: {error}"))
}
