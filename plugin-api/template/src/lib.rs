//! A bx-mcp plugin. `bx-mcp plugin dev` builds it on each save, and `cargo test` tests it.

mod find_primes;

use bx_plugin::{Needs, Plugin, Result, tool};

/// Greets a person.
#[tool(read_only)]
fn hello(name: String) -> String {
    format!("Hello, {name}!")
}

// Add each new tool to this list.
bx_plugin::export!(hello, find_primes::find_primes; setup);

fn setup(plugin: &mut Plugin) -> Result<()> {
    // A misspelt setting is reported as the plugin loads, not in the middle of a call.
    plugin.declare_settings::<find_primes::Settings>()?;
    // The kernel denies all other writes and TCP. Add `.write_work_dir()` or `.network()` for those.
    plugin.needs(Needs::nothing());
    Ok(())
}

#[cfg(test)]
mod tests {
    use bx_plugin::{json, test_plugin};

    #[test]
    fn hello_greets_by_name() {
        let reply = test_plugin!().call("hello", json!({"name": "Ann"}));
        assert_eq!(reply.text(), "Hello, Ann!");
    }

    #[test]
    fn a_misspelt_setting_is_refused() {
        let plugin = test_plugin!().settings(json!({"max_cuont": 1}));
        assert!(plugin.manifest().unwrap_err().contains("max_cuont"));
    }
}
