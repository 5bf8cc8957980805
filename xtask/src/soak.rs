//! `cargo xtask soak`: load, edits and reloads for a while, during which nothing may grow,
//! and then as long again of random events on two heads and a replica.

use std::{
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use aya::{maps::loaded_maps, programs::loaded_programs};
use fabricdns_tests::{Client, Daemon, Lab, Reply, check_against_model};
use hickory_proto::{op::ResponseCode, rr::RecordType};

use crate::{
    bench::{Cluster, resident_bytes},
    build, setup,
    shell::{Checked, as_root},
};

const HOSTS: usize = 20_000;
const MODEL_ROUNDS: usize = 10;
const PERIODS: u32 = 10;
/// What is watched, and the share by which it may differ between periods.
const GAUGES: [(&str, f64); 3] = [
    ("resident KiB", 0.1),
    ("descriptors", 0.0),
    ("BPF objects", 0.0),
];

#[derive(clap::Args)]
pub struct Options {
    /// How long each of the two parts runs
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// The first seed of the random events
    #[arg(long, default_value_t = 2)]
    seed: u64,
    /// Run only the random events
    #[arg(long)]
    model_only: bool,
    /// A finished build. With it, the part that needs root runs.
    #[arg(long, hide = true)]
    program: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let Some(program) = &options.program else {
        setup::install(&[setup::BUILD, setup::LAB, setup::ETCD])?;
        let (program, mut xtask) = (build::release()?, as_root(env::current_exe()?)?);
        return xtask
            .args(env::args_os().skip(1))
            .arg("--program")
            .arg(program)
            .checked();
    };
    if !options.model_only {
        check_growth(program, Duration::from_secs(options.seconds))?;
    }
    let end = Instant::now() + Duration::from_secs(options.seconds);
    let seeds = (options.seed..).take_while(|_| Instant::now() < end);
    let tried = seeds
        .map(|seed| check_against_model(seed, MODEL_ROUNDS, program.clone()))
        .count();
    println!("Everything agreed with the model, for {tried} seeds.");
    Ok(())
}

fn check_growth(program: &Path, duration: Duration) -> Result<()> {
    let lab = Lab::new();
    let serve =
        |machine: &fabricdns_tests::Machine, flags| machine.daemon().program(program).flags(flags);
    let _upstream = serve(
        lab.node(),
        "--interface eth0 --mode userspace --domain far.test",
    )
    .inventory("")
    .start();
    let daemon = serve(
        &lab.head,
        "--interface eth0 --mode native --upstream 10.1.1.1",
    )
    .inventory(&inventory(0))
    .start();
    let period = duration / PERIODS;
    let mut floors = Vec::new();
    println!(
        "period\tchanges\tqueries\t{}",
        GAUGES.map(|gauge| gauge.0).join("\t")
    );
    let (mut changes, mut queries) = (0, 0);
    for number in 1..=PERIODS {
        let (end, client) = (Instant::now() + period, lab.client());
        // The lowest reading of a period leaves out what is only held during a change.
        let mut floor = [u64::MAX; 3];
        thread::scope(|scope| -> Result<()> {
            let load = scope.spawn(move || {
                (queries..)
                    .take_while(|_| Instant::now() < end)
                    .map(|n| ask(&client, n))
                    .count()
            });
            while Instant::now() < end {
                change(&daemon, changes);
                changes += 1;
                thread::sleep(Duration::from_millis(100));
                let now = gauges(&daemon)?;
                floor = [0, 1, 2].map(|gauge| floor[gauge].min(now[gauge]));
            }
            queries += load.join().expect("every answer is right");
            Ok(())
        })?;
        println!(
            "{number}\t{changes}\t{queries}\t{}",
            floor.map(|value| value.to_string()).join("\t")
        );
        floors.push(floor);
    }
    // The first periods fill the cache.
    for (gauge, (name, slack)) in GAUGES.into_iter().enumerate() {
        let lowest =
            |periods: &[[u64; 3]]| periods.iter().map(|floor| floor[gauge]).min().unwrap_or(0);
        let (early, late) = (lowest(&floors[2..4]), lowest(&floors[8..]));
        ensure!(
            late as f64 <= early as f64 * (1.0 + slack),
            "{name} grew from {early} to {late}"
        );
    }
    println!("Nothing grew.");
    Ok(())
}

/// The same hosts, and one that differs in each generation.
fn inventory(generation: usize) -> String {
    let mut text = format!("10.9.0.1 generation{generation}\n");
    for index in 0..HOSTS {
        let _ = writeln!(text, "{} node{index}", Cluster::address(index));
    }
    text
}

fn change(daemon: &Daemon, number: usize) {
    let (round, address) = (number / 4, Cluster::address(HOSTS + number % 5000));
    match number % 4 {
        0 => daemon.run(&format!("host add job{round}n[1-8] {address}")),
        1 => daemon.run(&format!("host reset job{round}n[1-8]")),
        2 => {
            daemon.files.write("inventory", inventory(round));
            daemon.run("reload")
        }
        _ => daemon.run("status"),
    };
}

/// Mostly what the kernel answers, and now and then TCP or a name to forward.
fn ask(client: &Client, number: usize) {
    let (name, address) = (
        format!("node{}.hpc.cluster", number % HOSTS),
        Cluster::address(number % HOSTS),
    );
    match number % 20 {
        0 => assert_eq!(
            client.ask_tcp(&name, RecordType::A).data(),
            [address.to_string()]
        ),
        1 => {
            let reply = client.ask(&format!("n{}.far.test", number % 200_000), RecordType::A);
            assert_eq!(reply.code(), ResponseCode::NXDomain);
        }
        _ => assert_eq!(client.addresses(&name), [address.to_string()]),
    }
}

/// BPF objects are counted for the whole machine, since a leaked one belongs to no process.
fn gauges(daemon: &Daemon) -> Result<[u64; 3]> {
    let pid = daemon.process.pid();
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count();
    let objects = loaded_maps().count() + loaded_programs().count();
    Ok([
        resident_bytes(pid)? >> 10,
        descriptors as u64,
        objects as u64,
    ])
}
