use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use fabricdns_tests::*;
use nix::mount::{MsFlags, mount};

use crate::{answered_by_the_kernel, exported_hosts, sorted_lines};

/// No address appears here, and the port is not the default, so only the SRV record gives it.
const SLURM_CONF: &str = "\
ClusterName=lab
SlurmctldHost=node4
SlurmctldPort=7817
SlurmctldParameters=enable_configless
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node[1-3] CPUs=1
PartitionName=batch Nodes=ALL Default=YES
";

#[test]
fn configless_slurmd_finds_the_controller_and_srun_runs_across_the_nodes() {
    let lab = Lab::with_nodes(4);
    let (workers, controller) = (&lab.nodes[..3], &lab.nodes[3]);
    let conf = lab.files.write("slurm.conf", SLURM_CONF);
    // Left to detect the version, slurmd would want the real host's control groups.
    lab.files.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
    let daemon = lab.head.daemon().flags("--interface eth0 --mode native");
    let daemon = daemon
        .inventory(&lab.hosts())
        .flags("--inventory")
        .args([&conf])
        .start();
    let _munge: Vec<_> = lab.nodes.iter().map(start_munge).collect();
    lab.nodes.iter().for_each(install_slurm);

    let _slurmctld = start_slurmctld(controller, &conf);
    let start_slurmd = |node| slurm(node, "sbin/slurmd-wlm").arg("-D").background();
    let _slurmd: Vec<_> = workers.iter().map(start_slurmd).collect();
    eventually("every node is idle", || {
        let mut sinfo = slurm(controller, "bin/sinfo");
        sinfo.env("SLURM_CONF", &conf).args(["-h", "-o", "%N %T"]);
        sinfo.finish().stdout.trim() == "node[1-3] idle"
    });

    let output = answered_by_the_kernel(&lab, &daemon, || {
        let mut srun = slurm(&workers[0], "bin/srun");
        srun.args("--nodes=3 --immediate=30 --time=1 --chdir=/ hostname -f".split(' '));
        srun.finish().success()
    });
    assert_eq!(
        sorted_lines(&output),
        [
            "node1.hpc.cluster",
            "node2.hpc.cluster",
            "node3.hpc.cluster"
        ]
    );
}

#[test]
fn scontrol_shows_the_nodes_that_slurm_conf_gives() {
    const NODES: &str = "\
ClusterName=lab
SlurmctldHost=node1
SlurmUser=root
StateSaveLocation=/run/slurmctld
NodeName=DEFAULT CPUs=4
NodeName=cn[08-11] NodeAddr=10.1.2.[8-11] Features=a,b
NodeName=r[1-2]n[1,3] NodeAddr=10.1.[3-4].[1,3]
nodename = gpu[1-2] NodeHostname=r9g[1-2] \\
    NodeAddr=10.1.5.[1-2] State=DRAIN Reason=\"NodeAddr=10.9.9.9 NodeHostName=wrong\"
NodeName=twice NodeAddr=10.9.9.9 NodeAddr=10.1.6.1 # NodeAddr=10.9.9.8
NodeName=byname NodeAddr=r9g1
PartitionName=batch Nodes=ALL Default=YES
";
    let lab = Lab::new();
    let (controller, conf) = (lab.node(), lab.files.write("slurm.conf", NODES));
    let _daemon = (lab.head.daemon().flags("--interface eth0"))
        .inventory(&lab.hosts())
        .flags("--inventory")
        .args([&conf])
        .start();
    let _munge = start_munge(controller);
    install_slurm(controller);
    let _slurmctld = start_slurmctld(controller, &conf);

    let expected = exported_hosts(controller, &conf);
    for line in [
        "10.1.2.8 cn08.",
        "10.1.4.3 r2n3.",
        "10.1.5.2 r9g2.",
        "10.1.6.1 twice.",
    ] {
        assert!(expected.contains(line), "{expected}");
    }
    for command in [
        "show nodes",
        "--oneliner show nodes",
        "--details show nodes",
    ] {
        let mut scontrol = slurm(controller, "bin/scontrol");
        scontrol.env("SLURM_CONF", &conf).args(command.split(' '));
        let shown = lab.files.write("shown", scontrol.finish().success());
        let found = exported_hosts(controller, &shown);
        assert_eq!(sorted_lines(&found), sorted_lines(&expected), "{command}");
    }
}

/// Slurm has its paths compiled in, so the unpacked packages are laid over the machine's /usr.
pub fn install_slurm(machine: &Machine) {
    // Debian's install scripts, which were not run, would make this link.
    let stepd = tool("slurmstepd-wlm");
    let layers = format!(
        "lowerdir=/run/links:{}:/usr",
        tools_dir().join("debian/usr").display()
    );
    machine.enter(|| {
        fs::create_dir_all("/run/links/sbin").unwrap();
        symlink(stepd, "/run/links/sbin/slurmstepd").unwrap();
        mount(
            Some("overlay"),
            "/usr",
            Some("overlay"),
            MsFlags::MS_RDONLY,
            Some(&*layers),
        )
        .unwrap();
    });
}

pub fn slurm(machine: &Machine, program: &str) -> Command {
    let mut command = machine.command(Path::new("/usr").join(program));
    command.env_remove("SLURM_CONF");
    command
}

fn start_slurmctld(controller: &Machine, conf: &Path) -> Process {
    let mut slurmctld = slurm(controller, "sbin/slurmctld-wlm");
    let slurmctld = slurmctld.args(["-D", "-f"]).arg(conf).background();
    slurmctld.wait_for_log("Running as primary controller");
    slurmctld
}

fn start_munge(machine: &Machine) -> Process {
    machine.enter(|| {
        fs::create_dir("/run/munge").unwrap();
        fs::write("/run/munge/key", [7; 32]).unwrap();
        fs::set_permissions("/run/munge/key", fs::Permissions::from_mode(0o600)).unwrap();
    });
    let mut munged = machine.command("munged");
    munged.args(["--foreground", "--force", "--key-file=/run/munge/key"]);
    let munged = munged.arg("--seed-file=/run/munge/seed").background();
    eventually("munged answers", || {
        machine.command("munge").arg("-n").finish().succeeded()
    });
    munged
}
