//! Messages in a stream, each behind its length (RFC 1035 section 4.2.2).

/// Appends a message, unless it is empty or too long to have a length.
pub fn frame(message: &[u8], stream: &mut Vec<u8>) {
    if let Ok(len @ 1..) = u16::try_from(message.len()) {
        stream.extend(len.to_be_bytes());
        stream.extend_from_slice(message);
    }
}

/// The first message, if all of it has arrived, and how many bytes of `stream` it takes up.
pub fn first_message(stream: &[u8]) -> Option<(&[u8], usize)> {
    let (prefix, rest) = stream.split_first_chunk()?;
    let len = usize::from(u16::from_be_bytes(*prefix));
    Some((rest.get(..len)?, prefix.len() + len))
}
