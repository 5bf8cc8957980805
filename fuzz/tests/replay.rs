//! The quick form of fuzzing: the inputs that once found a fault, and seeded changes to good ones.

use std::{fs, panic, path::Path};

use fabricdns_fuzz::{TARGETS, Target};
use rand::{RngExt, SeedableRng, rngs::StdRng};

fn survives(target: &Target, input: &[u8]) -> bool {
    panic::catch_unwind(|| (target.run)(input)).is_ok()
}

/// A kept input is named `TARGET-what-it-shows`.
#[test]
fn inputs_that_once_found_a_fault_no_longer_do() {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("kept");
    for file in fs::read_dir(kept).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let target = TARGETS
            .iter()
            .find(|target| name.starts_with(&format!("{}-", target.name)));
        assert!(
            survives(target.unwrap(), &fs::read(file.path()).unwrap()),
            "{name}"
        );
    }
}

#[test]
fn changed_inputs_find_no_fault() {
    let rng = &mut StdRng::seed_from_u64(0);
    for target in TARGETS {
        for mut input in (target.seeds)().into_iter().cycle().take(200) {
            for _ in 0..rng.random_range(1..4) {
                let (at, other) = (
                    rng.random_range(0..input.len()),
                    rng.random_range(0..input.len()),
                );
                match rng.random_range(0..4) {
                    0 => input[at] = rng.random(),
                    1 => input.insert(at, input[other]),
                    2 => input.truncate(at + 1),
                    _ => input.swap(at, other),
                }
            }
            assert!(
                survives(target, &input),
                "{}: {}",
                target.name,
                input.escape_ascii()
            );
        }
    }
}
