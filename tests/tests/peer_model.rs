//! Random edits, rewrites, reloads, restores, kills and partitions. `cargo xtask soak` tries far more.
#![cfg(feature = "peers")]

use fabricdns_tests::{check_against_model, fabricdns};

#[test]
fn two_heads_and_a_replica_end_up_serving_what_the_model_says() {
    check_against_model(1, 3, fabricdns());
}
