//! Many large reads at once, with the memory of the worker counted too.

use serde_json::{Value, json};

use super::{MEMORY_LIMIT_MIB, MIB, Unread, call, sandbox_with_large_results};
use crate::support::Sandbox;
use crate::support::processes::peak_of_tree_mib;

/// Makes the calls while reading nothing, and then checks their results and the memory.
fn assert_bounded(mut client: Unread, tool: &str, arguments: &Value, result_size: usize) {
    const CALLS: usize = 64;
    for id in 0..CALLS {
        client.send(call(id, tool, arguments.clone()));
    }
    // In steps, since all of them together can take long on a busy machine.
    (1..=CALLS).for_each(|count| client.await_calls(count));
    assert!(client.read_lines(CALLS).iter().all(|it| *it >= result_size));
    let peak = peak_of_tree_mib(client.server.id());
    assert!(peak < MEMORY_LIMIT_MIB, "{peak} MiB");
}

#[test]
fn results_do_not_pile_up_in_a_worker() {
    let sandbox = sandbox_with_large_results();
    assert_bounded(Unread::start(&sandbox), "large", &json!({}), 4 * MIB);
}

#[test]
fn images_do_not_pile_up_in_the_codex_plugin() {
    let sandbox = Sandbox::new();
    // What follows the end of a PNG is passed on with it, and takes no time to decode.
    let mut image = include_bytes!("../conformance/src/pixel.png").to_vec();
    image.resize(3 * MIB, 0);
    sandbox.write("work/a.png", image);
    let client = Unread::serving(&sandbox, "codex");
    assert_bounded(client, "read_file", &json!({"path": "a.png"}), 4 * MIB);
}
