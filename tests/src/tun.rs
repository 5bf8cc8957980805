//! tun and tap devices, whose far end is a file.

use std::{fs::File, io, os::fd::AsRawFd};

use crate::Machine;

impl Machine {
    /// Makes a device that is down, with `IFF_TUN` or `IFF_TAP` among the flags. Closing the file
    /// deletes it.
    pub fn open_tun(&self, name: &str, flags: i32) -> File {
        let open = || File::options().read(true).write(true).open("/dev/net/tun");
        let file = self.enter(open).expect("this test needs /dev/net/tun");
        let mut request = [0_u8; size_of::<libc::ifreq>()];
        let flags = (flags | libc::IFF_NO_PI) as u16;
        request[..name.len()].copy_from_slice(name.as_bytes());
        request[libc::IFNAMSIZ..][..2].copy_from_slice(&flags.to_ne_bytes());
        // SAFETY: the request is as large as the structure that the call reads and writes.
        let result =
            unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) };
        assert_eq!(result, 0, "{}", io::Error::last_os_error());
        file
    }
}
