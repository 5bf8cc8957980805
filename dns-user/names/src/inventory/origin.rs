//! Where a record comes from.

/// Of the names for one address, the lowest origin was given first.
///
/// A `key` orders the entries of one layer, and stays the same while other entries come and go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Statement {
        layer: u32,
        key: u64,
    },
    Edit {
        sequence: u64,
    },
    Fabric,
    Reference {
        layer: u32,
        key: u64,
    },
    /// An address that we serve on.
    Server,
}

impl Origin {
    pub(super) fn layer(self) -> Option<usize> {
        match self {
            Self::Statement { layer, .. } | Self::Reference { layer, .. } => Some(layer as usize),
            Self::Edit { .. } | Self::Fabric | Self::Server => None,
        }
    }
}
