

pub mod metrics;
