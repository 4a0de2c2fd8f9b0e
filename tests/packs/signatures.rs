//! Signatures, with the real `minisign` on the other side.

use std::fs;
use std::process::Command;

use super::formats::fixture;
use super::{answer, greeter, greeting, install, pack};
use crate::support::{Finished, Sandbox, assert_contains};

/// Makes a copy of `ann.key` with the password `密码`. minisign itself would choose costs that take seconds.
const ADD_PASSWORD: &str = r#"
import base64, hashlib, struct
secret = base64.b64decode(open("ann.key").readlines()[1])[54:126]
secret += hashlib.blake2b(b"Ed" + secret, digest_size=32).digest()
stream = hashlib.scrypt("密码".encode(), salt=bytes(32), n=1024, r=8, p=1, dklen=104)
key = b"EdScB2" + bytes(32) + struct.pack("<QQ", 32768, 1 << 24) + bytes(a ^ b for a, b in zip(secret, stream))
open("locked.key", "wb").write(b"untrusted comment: a secret key\n" + base64.b64encode(key) + b"\n")
"#;

#[test]
fn a_changed_file_is_refused_before_it_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("work/greeter.py", greeter("1.0", "", "open('ran', 'w')"));
    let key = fs::read_to_string(fixture("minisign.pub")).unwrap();
    let key = key.lines().last().unwrap();
    let refusal = |key| install(&sandbox, &["greeter.py", "--key", key, "--yes"]).failure();
    assert_contains(&refusal(key), "it has no signature");
    sandbox.write("work/greeter.py.minisig", "乱码");
    assert_contains(&refusal(key), "is not a minisign signature");
    let signature = fs::read_to_string(fixture("greeter-1.0.bxpack.minisig")).unwrap();
    sandbox.write(
        "work/greeter.py.minisig",
        format!("\u{feff}{}", signature.replace('\n', "\r\n")),
    );
    assert_contains(&refusal(key), "does not match");
    assert_contains(&refusal("RWshort"), "minisign public key");
    assert!(!sandbox.path("work/ran").exists());
}

#[test]
fn minisign_and_bx_mcp_accept_each_others_signatures_and_an_upgrade_keeps_the_key() {
    if !bx_test_support::has_program("minisign") {
        return;
    }
    let sandbox = Sandbox::new();
    let minisign = |line: &str| {
        let mut command = Command::new("minisign");
        command
            .args(line.split(' '))
            .env("HOME", sandbox.path("home"));
        Finished::of(command.current_dir(sandbox.path("work"))).success()
    };
    minisign("-G -W -p ann.pub -s ann.key");
    minisign("-G -W -p bob.pub -s bob.key");
    let first = pack(&sandbox, "1.0", "");
    let wrong_half = sandbox.run(&["plugin", "pack", "project", "--sign", "ann.pub"]);
    assert_contains(&wrong_half.failure(), "minisign secret key");
    sandbox
        .run(&["plugin", "pack", "project", "--sign", "ann.key"])
        .success();
    assert_contains(
        &minisign(&format!("-V -p ann.pub -m {first}")),
        "greeter 1.0",
    );
    assert_contains(
        &install(&sandbox, &[&first, "--key", "bob.pub", "--yes"]).failure(),
        "signed with the key",
    );
    install(&sandbox, &[&first, "--key", "ann.pub", "--yes"]).success();

    let mut python = Command::new("python3");
    Finished::of(
        python
            .args(["-c", ADD_PASSWORD])
            .current_dir(sandbox.path("work")),
    )
    .success();
    let sign_with = |password: &str| {
        let input = fs::File::open(sandbox.write("tmp/password", password)).unwrap();
        let arguments = "plugin pack project -o locked.bxpack --sign locked.key".split(' ');
        Finished::of(sandbox.command(arguments).stdin(input))
    };
    assert_contains(&sign_with("").failure(), "has a password");
    assert_contains(&sign_with("other\n").failure(), "Wrong password");
    sign_with("密码\r\n").success();
    minisign("-V -p ann.pub -m locked.bxpack");

    let second = pack(&sandbox, "2.0", "");
    assert_contains(
        &install(&sandbox, &[&second, "--yes"]).failure(),
        "it has no signature",
    );
    minisign(&format!("-S -s bob.key -m {second}"));
    assert_contains(
        &install(&sandbox, &[&second, "--yes"]).failure(),
        "signed with the key",
    );
    let other_key = install(&sandbox, &[&second, "--key", "bob.pub"]);
    assert_contains(&other_key.stdout, "another key than before");
    other_key.failure();
    assert_eq!(greeting(&sandbox), "你好 1.0");
    minisign(&format!("-S -s ann.key -m {second}"));
    assert_contains(&answer(&sandbox, &second, "").success(), "signature: good");
    assert_eq!(greeting(&sandbox), "你好 2.0");
}
