//! Compares what the servers hold at rest, early and late in the run.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bx_bench::{Usage, eventually};

use crate::host::Host;

/// A worker keeps as many idle threads as its last load happened to need.
const SPARE_THREADS: u64 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holdings {
    hosts: Vec<Usage>,
    temp_files: usize,
}

impl Holdings {
    fn now(hosts: &[Host], temp_dir: &Path) -> Self {
        Self {
            hosts: hosts.iter().map(|host| host.server.usage()).collect(),
            temp_files: count_entries(temp_dir),
        }
    }

    /// Waits until the counts have stayed the same for a second.
    pub fn at_rest(hosts: &[Host], temp_dir: &Path, spare_kib: u64) -> Result<Self> {
        let (mut last, mut since) = (Self::now(hosts, temp_dir), Instant::now());
        eventually("the servers to come to rest", || {
            let now = Self::now(hosts, temp_dir);
            if !(now.is_within(&last, spare_kib) && last.is_within(&now, spare_kib)) {
                (last, since) = (now.clone(), Instant::now());
            }
            Ok((since.elapsed() > Duration::from_secs(1)).then_some(now))
        })
    }

    /// Waits until the servers hold no more than they did at `self`.
    pub fn await_return(&self, hosts: &[Host], temp_dir: &Path, spare_kib: u64) -> Result<Self> {
        eventually("the servers to be level", || {
            Ok(Some(Self::now(hosts, temp_dir)).filter(|now| now.is_within(self, spare_kib)))
        })
        .with_context(|| format!("not level:\n{}", self.compare(&Self::now(hosts, temp_dir))))
    }

    fn is_within(&self, earlier: &Self, spare_kib: u64) -> bool {
        self.temp_files <= earlier.temp_files
            && self.hosts.iter().zip(&earlier.hosts).all(|(now, then)| {
                now.processes <= then.processes
                    && now.descriptors <= then.descriptors
                    && now.threads <= then.threads + SPARE_THREADS
                    && now.proportional_kib <= then.proportional_kib + spare_kib
            })
    }

    pub fn compare(&self, later: &Self) -> String {
        let hosts = self.hosts.iter().zip(&later.hosts).enumerate().map(|(number, (then, now))| {
            format!(
                "server {number}: processes {} → {}, threads {} → {}, descriptors {} → {}, PSS {} → {} KiB\n",
                then.processes, now.processes, then.threads, now.threads,
                then.descriptors, now.descriptors, then.proportional_kib, now.proportional_kib,
            )
        });
        format!(
            "{}temp files: {} → {}",
            hosts.collect::<String>(),
            self.temp_files,
            later.temp_files
        )
    }
}

/// At any depth.
pub fn count_entries(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| 1 + count_entries(&entry.path())).sum()
}
