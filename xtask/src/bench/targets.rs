//! The ratios that fabricdns aims at.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    IrregularProgramTime,
    NumberedProgramTime,
    XdpMix,
    TcMix,
    Memory,
    Start,
    ChangedLine,
    SlowestAdd,
    Forwarded,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

pub const TARGETS: [(Target, &str, Bound); 9] = [
    (
        Target::IrregularProgramTime,
        "Program time for A, irregular names, to the `plain` baseline",
        Bound::AtMost(1.0),
    ),
    (
        Target::NumberedProgramTime,
        "The same, numbered names",
        Bound::AtMost(0.5),
    ),
    (
        Target::XdpMix,
        "Job-start mix in XDP, to the bare reflector",
        Bound::AtMost(1.2),
    ),
    (
        Target::TcMix,
        "The same in tc, to a bare tc reflector",
        Bound::AtMost(1.25),
    ),
    (
        Target::Memory,
        "Memory with irregular names, maps included, to Knot",
        Bound::AtMost(1.0),
    ),
    (
        Target::Start,
        "Start until the kernel answers, 1,000,000 hosts, to Knot",
        Bound::AtMost(1.0),
    ),
    (
        Target::ChangedLine,
        "CPU for one changed line in a small source beside 500,000 hosts, to beside 5,000",
        Bound::AtMost(3.0),
    ),
    (
        Target::SlowestAdd,
        "The slowest `host add` while 500,000 hosts are read again, to a quiet one",
        Bound::AtMost(10.0),
    ),
    (
        Target::Forwarded,
        "Cached forwarded answers from the kernel for a CPU second, to Unbound",
        Bound::AtLeast(4.0),
    ),
];

impl Bound {
    /// A cost that noise has made zero or less shows nothing, and so meets no bound.
    pub fn is_met_by(self, ratio: f64) -> bool {
        match self {
            Self::AtMost(bound) => ratio > 0.0 && ratio <= bound,
            Self::AtLeast(bound) => ratio >= bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(bound) => write!(f, "{bound} or less"),
            Self::AtLeast(bound) => write!(f, "{bound} or more"),
        }
    }
}
