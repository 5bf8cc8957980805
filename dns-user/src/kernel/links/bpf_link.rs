//! BPF links to network devices.
//!
//! aya's links cannot be detached while a pin holds them and do not tell their device, and its XDP
//! attachment falls back to a kind that outlives the process without a pin. So these few commands
//! are issued directly. None of them needs CAP_SYS_ADMIN.

use std::{
    ffi::CString,
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

const BPF_XDP: u32 = 37;
const BPF_TCX_INGRESS: u32 = 46;
const XDP_FLAGS_SKB_MODE: u32 = 1 << 1;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;
const BPF_F_BEFORE: u32 = 1 << 3;

#[derive(Clone, Copy)]
enum Command {
    ObjPin = 6,
    ObjGet = 7,
    ObjGetInfoByFd = 15,
    LinkCreate = 28,
    LinkUpdate = 29,
    LinkDetach = 34,
}

#[repr(C)]
struct PathArguments {
    path: u64,
    fd: RawFd,
    flags: u32,
}

#[repr(C)]
struct InfoArguments {
    fd: RawFd,
    length: u32,
    info: u64,
}

/// The start of `struct bpf_link_info`, which is the same for XDP and tcx.
#[repr(C)]
#[derive(Default)]
struct Info {
    common: [u32; 4],
    ifindex: u32,
}

/// Where on a device a link runs its program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Hook {
    Native,
    Generic,
    Tcx,
}

impl Hook {
    pub(super) fn xdp_flags(self) -> u32 {
        match self {
            Self::Native => XDP_FLAGS_DRV_MODE,
            Self::Generic => XDP_FLAGS_SKB_MODE,
            Self::Tcx => 0,
        }
    }
}

/// The program stays attached while this or a pin exists.
#[derive(Debug)]
pub(super) struct BpfLink(OwnedFd);

impl BpfLink {
    pub(super) fn create(program: BorrowedFd<'_>, ifindex: u32, hook: Hook) -> io::Result<Self> {
        let (attach_type, flags) = match hook {
            Hook::Native | Hook::Generic => (BPF_XDP, hook.xdp_flags()),
            // An earlier program could end the chain; this one hands on what it does not answer.
            Hook::Tcx => (BPF_TCX_INGRESS, BPF_F_BEFORE),
        };
        let program = program.as_raw_fd().cast_unsigned();
        // SAFETY: the arguments hold no pointer, and the command returns a new descriptor.
        unsafe {
            let fd = bpf(Command::LinkCreate, [program, ifindex, attach_type, flags])?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    pub(super) fn open(pin: &Path) -> io::Result<Self> {
        let pin = CString::new(pin.as_os_str().as_bytes())?;
        let arguments = PathArguments {
            path: pin.as_ptr() as u64,
            fd: 0,
            flags: 0,
        };
        // SAFETY: `pin` outlives the call, and the command returns a new descriptor.
        Ok(Self(unsafe {
            OwnedFd::from_raw_fd(bpf(Command::ObjGet, arguments)?)
        }))
    }

    pub(super) fn pin(&self, pin: &Path) -> io::Result<()> {
        let pin = CString::new(pin.as_os_str().as_bytes())?;
        let arguments = PathArguments {
            path: pin.as_ptr() as u64,
            fd: self.0.as_raw_fd(),
            flags: 0,
        };
        // SAFETY: `pin` outlives the call.
        unsafe { bpf(Command::ObjPin, arguments) }.map(drop)
    }

    /// Every packet meets either the old program or the new one.
    pub(super) fn replace_program(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: the arguments hold no pointer.
        unsafe {
            bpf(
                Command::LinkUpdate,
                [self.0.as_raw_fd(), program.as_raw_fd()],
            )
        }
        .map(drop)
    }

    /// Takes effect at once, whereas removing a pin frees the link some time later.
    pub(super) fn detach(&self) -> io::Result<()> {
        // SAFETY: the arguments hold no pointer.
        unsafe { bpf(Command::LinkDetach, self.0.as_raw_fd()) }.map(drop)
    }

    /// `None` once the link has been detached or its device is gone.
    pub(super) fn ifindex(&self) -> Option<u32> {
        let mut info = Info::default();
        let arguments = InfoArguments {
            fd: self.0.as_raw_fd(),
            length: size_of::<Info>() as u32,
            info: (&raw mut info) as u64,
        };
        // SAFETY: the kernel writes at most `length` bytes to `info`, which outlives the call.
        unsafe { bpf(Command::ObjGetInfoByFd, arguments) }.ok()?;
        (info.ifindex != 0).then_some(info.ifindex)
    }
}

/// Whether the kernel has tcx. No device has the index 0, so nothing is attached.
pub fn has_tcx(tc_program: BorrowedFd<'_>) -> bool {
    let attempt = BpfLink::create(tc_program, 0, Hook::Tcx);
    attempt.is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
}

/// # Safety
///
/// `arguments` must be the start of the command's `bpf_attr`, and pointers in it must be valid.
unsafe fn bpf<T>(command: Command, mut arguments: T) -> io::Result<RawFd> {
    let (pointer, length) = (&raw mut arguments, size_of::<T>());
    // SAFETY: the kernel keeps within `length` bytes, and the caller vouches for their meaning.
    match unsafe { libc::syscall(libc::SYS_bpf, command as libc::c_int, pointer, length) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as RawFd),
    }
}
