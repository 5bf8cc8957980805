//! Runs the target that `FUZZ_TARGET` names under libFuzzer. Without it, writes each target's seeds
//! into a directory of its name, in the working directory.
#![no_main]

use std::{env, fs, process, sync::OnceLock};

use fabricdns_fuzz::{TARGETS, Target, is_large_request};

static CHOSEN: OnceLock<&Target> = OnceLock::new();

fn choose() -> &'static Target {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        for target in TARGETS {
            fs::create_dir_all(target.name).expect("cannot make a corpus");
            for (index, seed) in (target.seeds)().iter().enumerate() {
                fs::write(format!("{}/seed-{index}", target.name), seed)
                    .expect("cannot write a seed");
            }
            println!("{}", target.name);
        }
        process::exit(0);
    };
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .expect("no such target")
}

libfuzzer_sys::fuzz_target!(init: { CHOSEN.get_or_init(choose); }, |input: &[u8]| {
    if !is_large_request(input) {
        (CHOSEN.get_or_init(choose).run)(input);
    }
});
