//! The machine's own queries, which NAT may have rewritten before they reach the loopback device.
//!
//! A reply made here travels on as its query would have, so NAT does not undo the rewriting.

use core::{mem::offset_of, ptr};

use aya_ebpf::{
    bindings::{__sk_buff, BPF_F_CURRENT_NETNS, BPF_TCP_ESTABLISHED},
    helpers::{bpf_sk_lookup_udp, bpf_sk_release},
};
use dns_ebpf::{
    Outcome,
    frame::{self, Flow},
    scratch::Scratch,
};

/// Either half of the kernel's `bpf_sock_tuple`, whose size tells the family. The compiler writes
/// it eight bytes at a time, and the verifier wants those aligned on the stack.
#[repr(C, align(8))]
struct Tuple<const WORDS: usize> {
    source: [u32; WORDS],
    destination: [u32; WORDS],
    ports: [u16; 2],
}

/// A socket that is connected by the reply's addresses and ports proves that nothing was
/// rewritten. Of one that is not connected only the port is known, so the source must be one that
/// NAT would not have chosen.
#[inline(always)]
pub(super) fn check_untranslated(buffer: &mut __sk_buff, scratch: &Scratch) -> Result<(), Outcome> {
    let flow = Flow::of_reply(scratch);
    let [source, destination]: [[u32; 4]; 2] = [flow.source, flow.destination].map(bytemuck::cast);
    let ports = [flow.source_port, flow.destination_port];
    let is_connected = if flow.is_ipv6 {
        is_receiver_connected(
            buffer,
            Tuple {
                source,
                destination,
                ports,
            },
        )
    } else {
        let (source, destination) = ([source[3]], [destination[3]]);
        is_receiver_connected(
            buffer,
            Tuple {
                source,
                destination,
                ports,
            },
        )
    };
    match is_connected {
        Some(true) => Ok(()),
        Some(false) if frame::is_from_loopback(scratch) => Ok(()),
        _ => Err(Outcome::Translated),
    }
}

/// `None` if no socket would receive such a datagram.
#[inline(always)]
fn is_receiver_connected<const WORDS: usize>(
    buffer: &mut __sk_buff,
    mut tuple: Tuple<WORDS>,
) -> Option<bool> {
    let context = ptr::from_mut(buffer).cast();
    let size = (offset_of!(Tuple<WORDS>, ports) + size_of_val(&tuple.ports)) as u32;
    let (tuple, namespace) = ((&raw mut tuple).cast(), BPF_F_CURRENT_NETNS as u64);
    // SAFETY: this is the context, the tuple has that size, and the socket is released once read.
    unsafe {
        let socket = bpf_sk_lookup_udp(context, tuple, size, namespace, 0).as_mut()?;
        let state = ptr::read_volatile(&socket.state);
        bpf_sk_release(ptr::from_mut(socket).cast());
        Some(state == BPF_TCP_ESTABLISHED)
    }
}
