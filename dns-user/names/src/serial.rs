//! Serials, which wrap around (RFC 1982).

use std::time::SystemTime;

/// Whether `serial` comes after `other`.
pub fn is_newer(serial: u32, other: u32) -> bool {
    serial.wrapping_sub(other).cast_signed() > 0
}

pub fn later(one: u32, other: u32) -> u32 {
    if is_newer(other, one) { other } else { one }
}

/// Follows the clock where it can, so that the serial also rises after the state has been lost.
pub fn next(previous: Option<u32>, now: SystemTime) -> u32 {
    let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH);
    let clock = since_epoch.unwrap_or_default().as_secs() as u32;
    previous.map_or(clock, |previous| {
        // Measured from `previous`, so that the step is never half the circle or more.
        match later(previous, clock) {
            same if same == previous => previous.wrapping_add(1),
            ahead => ahead,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds)
    }

    #[test]
    fn serials_compare_across_the_wrap() {
        assert!(is_newer(1, u32::MAX));
        assert!(!is_newer(u32::MAX, 1));
        assert!(!is_newer(7, 7));
        assert!(!is_newer(1 << 31, 0) && !is_newer(0, 1 << 31));
    }

    #[test]
    fn the_serial_follows_the_clock_but_never_stands_or_falls_with_it() {
        assert_eq!(next(None, at(1000)), 1000);
        assert_eq!(next(Some(900), at(1000)), 1000);
        assert_eq!(next(Some(1000), at(1000)), 1001);
        assert_eq!(next(Some(1_800_000_000), at(0)), 1_800_000_001);
    }

    #[test]
    fn the_serial_wraps_and_never_steps_half_the_circle() {
        assert_eq!(next(Some(u32::MAX), at(u64::from(u32::MAX))), 0);
        assert_eq!(next(Some(u32::MAX), at((1 << 32) + 5)), 5);
        assert_eq!(next(Some(5), at(5 + (1 << 31))), 6);
    }
}
