//! The host calls that a critical section makes, against new and old hosts.

use std::sync::Mutex;

use bx_plugin::{Context, Result, json, test_plugin, tool};
use bx_plugin_abi::BxCall;
use bx_plugin_abi::kind::{
    ENTER_CRITICAL, IS_CANCELLED, LEAVE_CRITICAL, PROGRESS, RESULT, SERVER_LOG, UNKNOWN,
};

/// Reports progress from inside a critical section.
#[tool]
fn step(should_panic: bool, context: &Context) -> Result<()> {
    let _section = context.critical_section()?;
    assert!(!should_panic);
    context.progress(1.0, None, None);
    Ok(())
}

bx_plugin::export!(step);

/// Calls `step` on a host that gives these two statuses, and returns the kinds that it sent.
fn host_calls(should_panic: bool, entered: i32, cancelled: i32) -> Vec<u32> {
    let request = json!({"method": "tools/call", "name": "step", "arguments": {"should_panic": should_panic}});
    let kinds = Mutex::new(Vec::new());
    BxCall::enter(__bx_symbols::handle, &request.to_string(), &|kind, _| {
        if let Ok(mut kinds) = kinds.lock() {
            kinds.push(kind);
        }
        match kind {
            ENTER_CRITICAL => entered,
            IS_CANCELLED => cancelled,
            _ => 0,
        }
    });
    kinds.into_inner().unwrap_or_default()
}

#[test]
fn a_section_ends_when_its_guard_is_dropped_even_by_a_panic() {
    assert_eq!(
        host_calls(false, 0, 0),
        [ENTER_CRITICAL, PROGRESS, LEAVE_CRITICAL, RESULT]
    );
    assert_eq!(
        host_calls(true, 0, 0),
        [ENTER_CRITICAL, LEAVE_CRITICAL, SERVER_LOG, RESULT]
    );
}

#[test]
fn a_cancelled_call_does_not_begin_the_step() {
    assert_eq!(host_calls(false, 1, 1), [ENTER_CRITICAL, RESULT]);
}

#[test]
fn an_old_host_runs_the_step_unless_the_call_is_cancelled() {
    assert!(host_calls(false, UNKNOWN, 0).contains(&PROGRESS));
    assert_eq!(
        host_calls(false, UNKNOWN, 1),
        [ENTER_CRITICAL, IS_CANCELLED, RESULT]
    );
}

#[test]
fn the_test_host_counts_sections() {
    let (plugin, arguments) = (test_plugin!(), json!({"should_panic": false}));
    assert_eq!(
        plugin.call("step", arguments.clone()).critical_sections(),
        1
    );
    let reply = plugin.call_until("step", arguments, || true);
    assert_eq!((reply.is_error(), reply.critical_sections()), (true, 0));
}
