use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use fabricdns_tests::*;
use nix::mount::{MsFlags, mount};

use crate::{answered_by_the_kernel, sorted_lines};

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

    let mut slurmctld = slurm(controller, "sbin/slurmctld-wlm");
    let slurmctld = slurmctld.args(["-D", "-f"]).arg(&conf).background();
    slurmctld.wait_for_log("Running as primary controller");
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
