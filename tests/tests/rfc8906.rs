//! The probes of RFC 8906 section 8, sent by dig over a native XDP link and over TCP.
//!
//! Each is also sent with an A and a PTR question, since the kernel never answers for SOA.

use fabricdns_tests::Lab;

const QUESTIONS: [(&str, &str); 3] = [
    ("hpc.cluster", "SOA"),
    ("node1.hpc.cluster", "A"),
    ("1.1.1.10.in-addr.arpa", "PTR"),
];

const PLAIN: Option<&str> = None;
const EDNS: Option<&str> = Some("; EDNS: version: 0, flags:; udp: 1232");
const EDNS_DO: Option<&str> = Some("; EDNS: version: 0, flags: do; udp: 1232");

/// dig's options, then the status, the header flags and the whole OPT section that it must show.
const PROBES: [(&str, &str, &str, Option<&str>); 14] = [
    ("+noedns", "NOERROR", "qr aa", PLAIN),
    ("+noedns +cd", "NOERROR", "qr aa cd", PLAIN),
    ("+noedns +ad", "NOERROR", "qr aa", PLAIN),
    ("+noedns +zflag", "NOERROR", "qr aa", PLAIN),
    ("+noedns +rec", "NOERROR", "qr aa rd", PLAIN),
    ("+edns=0", "NOERROR", "qr aa", EDNS),
    ("+edns=1", "BADVERS", "qr", EDNS),
    ("+edns=0 +ednsopt=100", "NOERROR", "qr aa", EDNS),
    ("+edns=0 +ednsflags=0x40", "NOERROR", "qr aa", EDNS),
    ("+edns=1 +ednsflags=0x40", "BADVERS", "qr", EDNS),
    ("+edns=1 +ednsopt=100", "BADVERS", "qr", EDNS),
    ("+edns=0 +dnssec", "NOERROR", "qr aa", EDNS_DO),
    ("+edns=1 +dnssec", "BADVERS", "qr", EDNS_DO),
    (
        "+edns=0 +cookie +nsid +expire +subnet=0.0.0.0/0",
        "NOERROR",
        "qr aa",
        EDNS,
    ),
];

#[test]
fn the_probes_pass_over_udp_on_a_native_xdp_link() {
    let (kernel, userspace) = probe("+notcp");
    assert!(kernel > 0 && userspace > 0, "{kernel} {userspace}");
}

#[test]
fn the_probes_pass_over_tcp() {
    let (kernel, _) = probe("+tcp");
    assert_eq!(kernel, 0);
}

/// Returns how many answers the kernel and userspace gave.
fn probe(transport: &str) -> (u64, u64) {
    let lab = Lab::new();
    let pool: String = (1..=40).map(|n| format!("10.1.2.{n} pool\n")).collect();
    let daemon = (lab.head.daemon().inventory(&(lab.hosts() + &pool)))
        .flags("--interface eth0 --mode native")
        .start();
    let dig = |options: &str| {
        let common = "+noad +norec +nocookie +noednsneg +ignore +tries=1";
        lab.node().run(&format!(
            "dig @{} {common} {transport} {options}",
            lab.head.ipv4
        ))
    };
    for (name, record_type) in QUESTIONS {
        for (options, status, flags, opt) in PROBES {
            let output = dig(&format!("{options} {name} {record_type}"));
            expect(
                &output,
                status,
                flags,
                usize::from(status == "NOERROR"),
                opt,
            );
            let answer = section(&output, "ANSWER SECTION");
            assert!(
                answer
                    .iter()
                    .all(|line| line.split_whitespace().nth(3) == Some(record_type)),
                "{output}"
            );
        }
        expect(
            &dig(&format!("+noedns {name} TYPE1000")),
            "NOERROR",
            "qr aa",
            0,
            PLAIN,
        );
        expect(
            &dig(&format!("+dnssec +bufsize=512 {name} DNSKEY")),
            "NOERROR",
            "qr aa",
            0,
            EDNS_DO,
        );
        expect(
            &dig(&format!("+noedns +opcode=15 {name} {record_type}")),
            "NOTIMP",
            "qr",
            0,
            PLAIN,
        );
    }
    expect(
        &dig("+noedns +opcode=15 +header-only"),
        "NOTIMP",
        "qr",
        0,
        PLAIN,
    );
    let (flags, answers) = if transport == "+tcp" {
        ("qr aa", 40)
    } else {
        ("qr aa tc", 0)
    };
    expect(
        &dig("+dnssec +bufsize=512 pool.hpc.cluster A"),
        "NOERROR",
        flags,
        answers,
        EDNS_DO,
    );
    (daemon.queries("kernel"), daemon.queries("userspace"))
}

#[track_caller]
fn expect(output: &str, status: &str, flags: &str, answers: usize, opt: Option<&str>) {
    assert!(output.contains(&format!("status: {status},")), "{output}");
    assert!(
        output.contains(&format!(";; flags: {flags}; QUERY")),
        "{output}"
    );
    assert_eq!(section(output, "ANSWER SECTION").len(), answers, "{output}");
    assert_eq!(
        section(output, "OPT PSEUDOSECTION"),
        opt.as_slice(),
        "{output}"
    );
}

fn section<'a>(output: &'a str, title: &str) -> Vec<&'a str> {
    let lines = output
        .lines()
        .skip_while(|line| !line.contains(title))
        .skip(1);
    lines
        .take_while(|line| !line.is_empty() && !line.starts_with(";;"))
        .collect()
}
