//! What became of a query. Each one is counted once, under one of these.

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident => $label:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
        }

        impl Reason {
            /// In the order of the discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in metrics and traces.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }
    };
}

reasons! {
    Answer => "answer",
    NoData => "nodata",
    NxDomain => "nxdomain",
    Referral => "referral",
    /// The answer is too large for the transport.
    Truncated => "truncated",
    /// The name is in a transferred zone that has expired.
    Expired => "expired",
    /// The client is outside `allow`.
    NotAllowed => "not_allowed",
    /// The name or the class is not ours, and the query is not to be forwarded.
    Refused => "refused",
    Malformed => "malformed",
    NotImplemented => "not_implemented",
    BadVersion => "bad_version",
    /// A response, or less than a header.
    NotAQuery => "not_a_query",
    /// From port 0, or from an address that is not one machine's.
    BadAddress => "bad_address",
    /// Handed to the transfer service.
    Transfer => "transfer",
    /// Too many messages wait for the transfer service.
    TransferLimit => "transfer_limit",
    Forwarded => "forwarded",
    Cached => "cached",
    Stale => "stale",
    UpstreamFailed => "upstream_failed",
    /// Too many forwarded queries are in flight, of this client or of all.
    ForwardLimit => "forward_limit",
}

impl Reason {
    /// Whether the query was the forwarder's to answer.
    pub fn is_forwarded(self) -> bool {
        use Reason::{Cached, ForwardLimit, Forwarded, Stale, UpstreamFailed};
        matches!(
            self,
            Forwarded | Cached | Stale | UpstreamFailed | ForwardLimit
        )
    }
}
