//! Which names and addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether `host` is by its form a name on a local network, which a proxy could resolve there.
pub fn is_local_name(host: &str) -> bool {
    // RFC 6761, RFC 6762 with its appendix G, and RFC 8375.
    const DOMAINS: [&str; 10] = [
        "localhost",
        "localdomain",
        "local",
        "internal",
        "intranet",
        "private",
        "corp",
        "home",
        "lan",
        "arpa",
    ];
    let last_label = host.trim_end_matches('.').rsplit_once('.');
    last_label.is_none_or(|(_, label)| DOMAINS.contains(&label))
}

/// The kind of `address`, if it is not one of the public internet's.
pub fn restriction(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => restriction_v4(address),
        IpAddr::V6(address) => restriction_v6(address),
    }
}

fn restriction_v4(address: Ipv4Addr) -> Option<&'static str> {
    Some(match address.octets() {
        [0, ..] => "unspecified",
        [127, ..] => "loopback",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => "private",
        [100, 64..=127, ..] => "carrier-grade NAT",
        [169, 254, ..] => "link-local",
        [224..=239, ..] => "multicast",
        [192, 0, 0 | 2, _]
        | [192, 88, 99, _]
        | [198, 18 | 19, ..]
        | [198, 51, 100, _]
        | [203, 0, 113, _]
        | [240..=255, ..] => "reserved",
        _ => return None,
    })
}

fn restriction_v6(address: Ipv6Addr) -> Option<&'static str> {
    let embedded =
        |high: u16, low: u16| restriction_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0] => Some("unspecified"),
        [0, 0, 0, 0, 0, 0, 0, 1] => Some("loopback"),
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Some("private"),
        [0xfe80..=0xfebf, ..] => Some("link-local"),
        [0xff00..=0xffff, ..] => Some("multicast"),
        // Protocol assignments, Teredo among them, and the two documentation blocks.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Some("reserved"),
        [0x2000..=0x3fff, ..] => None,
        _ => Some("reserved"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass() {
        let kinds = [
            (
                None,
                "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0",
            ),
            (
                None,
                "192.0.1.1 198.20.0.0 223.255.255.255 2606:4700::1 2001:200::1",
            ),
            (None, "::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101::"),
            (Some("unspecified"), "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0"),
            (
                Some("loopback"),
                "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
            ),
            (
                Some("private"),
                "10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 fc00:: fdff::1 fec0::1",
            ),
            (
                Some("private"),
                "::ffff:10.0.0.1 64:ff9b::192.168.0.1 2002:c0a8:101::1",
            ),
            (Some("carrier-grade NAT"), "100.64.0.0 100.127.255.255"),
            (
                Some("link-local"),
                "169.254.0.1 169.254.255.255 fe80::1 febf::1 ::ffff:169.254.0.1",
            ),
            (Some("multicast"), "224.0.0.1 239.255.255.255 ff02::1"),
            (
                Some("reserved"),
                "192.0.0.8 192.0.2.1 198.18.0.1 203.0.113.1 240.0.0.1 255.255.255.255",
            ),
            (
                Some("reserved"),
                "::127.0.0.1 ::ffff:0:a00:1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 3fff::1",
            ),
        ];
        for (kind, addresses) in kinds {
            for address in addresses.split(' ') {
                assert_eq!(restriction(address.parse().unwrap()), kind, "{address}");
            }
        }
    }

    #[test]
    fn local_names_are_known_by_their_form() {
        for name in [
            "wiki",
            "wiki.",
            "app.localhost",
            "db.corp.internal.",
            "nas.home.arpa",
        ] {
            assert!(is_local_name(name), "{name}");
        }
        for name in ["example.com", "internal.example.com.", "local.dev"] {
            assert!(!is_local_name(name), "{name}");
        }
    }
}
