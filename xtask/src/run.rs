//! `cargo xtask run`: the demonstration, or the program itself with the privileges it needs.

use std::{
    env, ffi::OsString, net::SocketAddr, os::unix::process::CommandExt, path::Path,
    process::Command,
};

use anyhow::{Context, Result};

use crate::{build, setup, shell::as_root};

pub fn run(args: &[OsString]) -> Result<()> {
    let mut command = if args.is_empty() {
        setup::install(&[setup::BUILD, setup::LAB])?;
        let mut xtask = as_root(env::current_exe()?)?;
        xtask.arg("demo").arg(build::demonstration()?);
        xtask
    } else if needs_root(args, Path::new("/run/fabricdns").exists()) {
        as_root(build::release()?)?
    } else {
        Command::new(build::release()?)
    };
    // Replacing this process hands over the signals and the exit status.
    Err(command.args(args).exec()).with_context(|| format!("cannot run {command:?}"))
}

fn needs_root(args: &[OsString], system_daemon: bool) -> bool {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    let words: Vec<_> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let values = |flag: &str| -> Vec<&str> {
        let pairs = words.windows(2).filter(|pair| pair[0] == flag);
        pairs.map(|pair| pair[1]).collect()
    };
    let subcommand = match words.as_slice() {
        ["--socket", _, subcommand, ..] | [subcommand, ..] => *subcommand,
        [] => "help",
    };
    match subcommand {
        _ if has(&["-h", "--help", "-V", "--version"]) => false,
        "help" | "check" => false,
        "export" if has(&["--inventory"]) => false,
        "doctor" | "detach" => true,
        "serve" => {
            let listen = values("--listen");
            let open_to_all = |text: &&str| text.parse().is_ok_and(|a: SocketAddr| a.port() > 1023);
            values("--mode") != ["userspace"]
                || listen.is_empty()
                || !listen.iter().all(open_to_all)
        }
        _ => match values("--socket").first() {
            Some(socket) => nix::unistd::access(*socket, nix::unistd::AccessFlags::W_OK).is_err(),
            None => system_daemon,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sudo_is_used_only_where_it_is_needed() {
        for (line, system_daemon, expected) in [
            ("serve --interface eth0", false, true),
            ("serve --mode userspace --listen 127.0.0.1", false, true),
            (
                "serve --mode=userspace --listen 127.0.0.1:5353",
                true,
                false,
            ),
            ("serve --help", true, false),
            ("--socket /x check --inventory hosts", true, false),
            ("status", true, true),
            ("status", false, false),
            ("doctor", false, true),
        ] {
            let args: Vec<_> = line.split(' ').map(OsString::from).collect();
            assert_eq!(needs_root(&args, system_daemon), expected, "{line}");
        }
    }
}
