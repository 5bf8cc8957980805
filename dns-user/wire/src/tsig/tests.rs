use super::*;
use crate::{RecordType, request};

const NOW: u64 = 1_800_000_000;

fn key(name: &str, algorithm: &str, secret: &str) -> Key {
    Key::new(name.parse().unwrap(), algorithm, secret.as_bytes()).unwrap()
}

fn site() -> Key {
    key("site", "hmac-sha256", "secret")
}

fn message() -> Vec<u8> {
    let zone = "hpc.cluster".parse().unwrap();
    request::query(7, &zone, RecordType::AXFR).to_vec().unwrap()
}

fn signed(session: &mut Session, time: u64) -> Vec<u8> {
    let mut bytes = message();
    session.sign(&mut bytes, time);
    bytes
}

fn accept(bytes: &[u8]) -> Result<Session, Rejection> {
    let signature = Message::parse(bytes).unwrap().signature().unwrap();
    Session::accept(&[site()], &signature, NOW)
}

fn error(bytes: &[u8]) -> Option<TsigError> {
    accept(bytes).err().map(|rejection| rejection.error)
}

fn verify(session: &mut Session, bytes: &[u8]) -> Result<(), TsigError> {
    session.verify(&Message::parse(bytes).unwrap(), NOW)
}

/// A client and a server after the request and its first reply.
fn streaming() -> (Session, Session) {
    let mut client = Session::new(&site());
    let mut server = accept(&signed(&mut client, NOW)).ok().unwrap();
    assert_eq!(verify(&mut client, &signed(&mut server, NOW)), Ok(()));
    (client, server)
}

#[test]
fn the_key_is_checked_first_then_the_mac_then_the_time() {
    for (key, expected) in [
        (key("other", "hmac-sha256", "wrong"), TsigError::BadKey),
        (key("site", "hmac-sha512", "secret"), TsigError::BadKey),
        (key("site", "hmac-sha256", "wrong"), TsigError::BadSignature),
        (site(), TsigError::BadTime),
    ] {
        let stale = signed(&mut Session::new(&key), NOW - 301);
        assert_eq!(error(&stale), Some(expected));
    }
    assert_eq!(error(&signed(&mut Session::new(&site()), NOW + 300)), None);
}

#[test]
fn badtime_is_signed_and_gives_our_time() {
    let mut client = Session::new(&site());
    let mut reply = message();
    let rejection = accept(&signed(&mut client, 5)).err().unwrap();
    rejection.append_to(&mut reply);
    let reply = Message::parse(&reply).unwrap();
    assert_eq!(client.verify(&reply, 5), Ok(()));
    assert_eq!(TsigError::reported_in(&reply), Some(TsigError::BadTime));
    assert_eq!(reply.signature().unwrap().variables.other, time_bytes(NOW));
}

#[test]
fn the_case_of_the_key_name_and_a_changed_id_do_not_matter() {
    let mut bytes = signed(&mut Session::new(&site()), NOW);
    bytes[message().len() + 1..][..4].make_ascii_uppercase();
    bytes[0] ^= 0xff;
    assert_eq!(error(&bytes), None);
}

#[test]
fn a_mac_of_another_length_is_never_accepted() {
    let bytes = signed(&mut Session::new(&site()), NOW);
    let signature = Message::parse(&bytes).unwrap().signature().unwrap();
    for (len, expected) in [
        (0, TsigError::BadSignature),
        (15, TsigError::Malformed),
        (16, TsigError::Truncated),
        (33, TsigError::Malformed),
    ] {
        let (mut mac, mut altered) = (signature.mac.to_vec(), message());
        mac.resize(len, 0);
        signature.variables.append(&mac, &mut altered);
        assert_eq!(error(&altered), Some(expected), "{len} bytes");
    }
}

#[test]
fn the_overhead_is_what_signing_adds() {
    let mut session = Session::new(&site());
    let len = signed(&mut session, NOW).len();
    assert_eq!(len, message().len() + session.overhead());
}

#[test]
fn the_first_reply_must_be_signed() {
    let mut client = Session::new(&site());
    signed(&mut client, NOW);
    assert_eq!(verify(&mut client, &message()), Err(TsigError::Unsigned));
}

#[test]
fn the_next_signature_covers_up_to_99_unsigned_messages() {
    let (mut client, mut server) = streaming();
    for _ in 0..99 {
        server.digest.update(&message());
        assert_eq!(verify(&mut client, &message()), Ok(()));
    }
    assert!(!client.is_settled());
    assert_eq!(verify(&mut client, &message()), Err(TsigError::Unsigned));
    assert_eq!(verify(&mut client, &signed(&mut server, NOW)), Ok(()));
    assert!(client.is_settled());
}

#[test]
fn an_inserted_or_missing_message_breaks_the_stream() {
    let (mut client, mut server) = streaming();
    let [second, third] = [(); 2].map(|()| signed(&mut server, NOW));
    assert_eq!(verify(&mut client, &third), Err(TsigError::BadSignature));
    assert_eq!(verify(&mut client, &message()), Ok(()));
    assert_eq!(verify(&mut client, &second), Err(TsigError::BadSignature));
}
