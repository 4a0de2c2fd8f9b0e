//! What the plugins saw of each call, as `ledger.c` records it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::{Result, bail, ensure};
use bx_bench::eventually;

/// The file is sparse, so room is free.
const CAPACITY: u64 = 50_000_000;

pub struct Ledger {
    pub path: PathBuf,
    file: File,
    serials: AtomicU64,
}

impl Ledger {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::create_new(&path)?;
        file.set_len(CAPACITY * 2)?;
        Ok(Self {
            path,
            file,
            serials: AtomicU64::new(0),
        })
    }

    /// A number that no other call has.
    pub fn next_serial(&self) -> Result<u64> {
        let serial = self.serials.fetch_add(1, SeqCst);
        ensure!(serial < CAPACITY, "the ledger is full");
        Ok(serial)
    }

    pub fn await_start(&self, serial: u64) -> Result<()> {
        self.await_mark(serial * 2, &format!("call {serial} to start"))
    }

    pub fn await_cancellation(&self, serial: u64) -> Result<()> {
        self.await_mark(
            serial * 2 + 1,
            &format!("call {serial} to learn that it is cancelled"),
        )
    }

    fn await_mark(&self, offset: u64, what: &str) -> Result<()> {
        eventually(what, || {
            let mut count = [0];
            self.file.read_exact_at(&mut count, offset)?;
            Ok((count != [0]).then_some(()))
        })
    }

    pub fn check_that_none_ran_twice(&self) -> Result<()> {
        match fs::read(&self.path)?
            .iter()
            .step_by(2)
            .position(|&starts| starts > 1)
        {
            Some(serial) => bail!("call {serial} ran more than once"),
            None => Ok(()),
        }
    }
}
