//! Handlers that are `async fn`, and the causes of errors.
#![cfg(feature = "async")]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{fmt, future, io};

use bx_plugin::tokio::{self, sync};
use bx_plugin::{Context, Error, Plugin, Result, json, prompt, test_plugin, tool};

#[derive(Default)]
struct Steps(sync::Mutex<Vec<&'static str>>);

static IS_WAITING: AtomicBool = AtomicBool::new(false);
static IS_IN_SECTION: AtomicBool = AtomicBool::new(false);

/// Holds the lock for ever.
#[tool]
async fn hang(#[state] steps: &Steps) {
    let mut steps = steps.0.lock().await;
    steps.push("began");
    IS_WAITING.store(true, SeqCst);
    future::pending::<()>().await;
}

/// Waits in a critical section, well past its cancellation, and then for ever.
#[tool]
async fn finish(#[state] steps: &Steps, context: &Context<'_>) -> Result<()> {
    let section = context.critical_section()?;
    IS_IN_SECTION.store(true, SeqCst);
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    steps.0.lock().await.push("finished");
    drop(section);
    future::pending().await
}

/// Lists the steps, by way of another task.
#[prompt]
async fn steps(#[state] steps: &Steps) -> Result<String> {
    let text = steps.0.lock().await.join(" ");
    Ok(tokio::spawn(async { text }).await?)
}

/// Takes its context with no lifetime, as a function that is not async does.
#[tool]
async fn plain(context: &Context) -> bool {
    context.is_cancelled()
}

fn setup(plugin: &mut Plugin) -> Result<()> {
    plugin.state(|context| context.block_on(async { Steps::default() }));
    Ok(())
}

bx_plugin::export!(hang, finish, steps, plain; setup);

#[test]
fn a_cancelled_future_is_dropped_and_the_state_stays() {
    let plugin = test_plugin!();
    let reply = plugin.call_until("hang", json!({}), || IS_WAITING.load(SeqCst));
    assert_eq!(reply.text(), "The call was cancelled.");
    assert_eq!(plugin.prompt("steps", json!({})).text(), "began");
}

#[test]
fn a_critical_section_delays_the_drop() {
    let plugin = test_plugin!();
    let reply = plugin.call_until("finish", json!({}), || IS_IN_SECTION.load(SeqCst));
    assert_eq!(reply.text(), "The call was cancelled.");
    assert_eq!(plugin.prompt("steps", json!({})).text(), "finished");
}

#[tokio::test]
async fn an_async_test_can_call_an_async_tool() {
    assert_eq!(
        test_plugin!().call("plain", json!({})).structured()["result"],
        false
    );
}

#[derive(Debug)]
struct Wrapper(&'static str, io::Error);

impl fmt::Display for Wrapper {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl std::error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}

#[test]
fn an_error_names_each_of_its_causes_once() {
    let wrap = |text| Wrapper(text, io::Error::other("refused"));
    let twice = Wrapper("cannot send", io::Error::other(wrap("cannot connect")));
    assert_eq!(
        Error::from(twice).message(),
        "cannot send: cannot connect: refused"
    );
    let boxed: Box<dyn std::error::Error> = wrap("it was refused").into();
    assert_eq!(Error::from(boxed).message(), "it was refused");
    // An error that borrows converts too.
    let lock = std::sync::Mutex::new(());
    let poisoned = std::sync::PoisonError::new(lock.lock().unwrap());
    assert!(Error::from(poisoned).message().contains("poisoned"));
}
