//! Serves the mock API on port 8642, to try the plugin by hand.

#[path = "../src/mock.rs"]
mod mock;

fn main() -> std::io::Result<()> {
    let mock = mock::start(8642)?;
    println!("Listening on {}", mock.url);
    for event in mock.events {
        println!("{}", event.lines().next().unwrap_or_default());
    }
    Ok(())
}
