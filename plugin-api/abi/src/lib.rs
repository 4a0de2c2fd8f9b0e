//! Version 1 of the bx-mcp plugin ABI: the Rust side of `include/bx_plugin.h`.
//!
//! This crate defines the types that the host and a plugin library share, and checks that both were
//! built with the same ones. It must not know what the JSON that they exchange means. To write a
//! plugin, use the `bx-plugin` crate instead.
//!
//! The layout check compares the names and fields of these types, so none of them may change.
#![warn(missing_docs)]
#![allow(unsafe_code, reason = "this crate is the ABI")]

use std::ffi::c_void;
use std::{ptr, slice};

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use abi_stable::std_types::RStr;
use abi_stable::type_layout::TypeLayout;

/// The first bytes of every `TOOL_DEFINITION`.
pub const MAGIC: [u8; 8] = *b"BXPLUGIN";
/// A host loads only plugins of its own major version.
pub const ABI_MAJOR: u32 = 1;
/// Grows with each backward-compatible addition. The host does not check it.
pub const ABI_MINOR: u32 = 2;

/// The kinds of call that a plugin can make to its host.
pub mod kind {
    /// Delivers the manifest or the result.
    pub const RESULT: u32 = 1;
    /// Reports progress.
    pub const PROGRESS: u32 = 2;
    /// Logs a message.
    pub const LOG: u32 = 3;
    /// Returns 1 once the call is cancelled.
    pub const IS_CANCELLED: u32 = 4;
    /// Begins a step that the host should not cut short by killing the process. Returns 1, and
    /// begins nothing, if the call is already cancelled. Since version 1.1.
    pub const ENTER_CRITICAL: u32 = 5;
    /// Ends a step that [`ENTER_CRITICAL`] began. Since version 1.1.
    pub const LEAVE_CRITICAL: u32 = 6;
    /// Logs a message that no client gets. Since version 1.2.
    pub const SERVER_LOG: u32 = 7;
    /// The status that a host returns for a kind that it does not know.
    pub const UNKNOWN: i32 = -1;
}

/// The host's callback. It takes a [`kind`] and the plugin's JSON, which has not been validated.
pub type Host<'a> = &'a (dyn Fn(u32, &[u8]) -> i32 + Sync);

/// The type of `describe` and of `handle`.
pub type Entry = extern "C" fn(call: &BxCall<'_>) -> i32;

/// One call into a plugin, usable from any thread until the entry point returns.
#[repr(C)]
#[derive(StableAbi)]
pub struct BxCall<'a> {
    request: RStr<'a>,
    host: *mut c_void,
    host_call: unsafe extern "C" fn(*mut c_void, u32, RStr<'_>, *mut RStr<'static>) -> i32,
}

// SAFETY: the ABI lets any thread use `host` and `host_call`, and nothing writes to the fields.
unsafe impl Sync for BxCall<'_> {}

impl BxCall<'_> {
    /// Calls a plugin's entry point as a host does, and returns its status.
    pub fn enter(entry: Entry, request: &str, host: Host<'_>) -> i32 {
        entry(&BxCall {
            request: request.into(),
            host: ptr::from_ref(&host).cast_mut().cast(),
            host_call: forward_to_host,
        })
    }

    /// The request, as JSON.
    pub fn request(&self) -> &str {
        self.request.as_str()
    }

    /// Makes a host call of the given [`kind`].
    pub fn send(&self, kind: u32, json: &str) -> i32 {
        // SAFETY: the host made `host` for `host_call`, and both last as long as `self`.
        unsafe { (self.host_call)(self.host, kind, json.into(), ptr::null_mut()) }
    }
}

unsafe extern "C" fn forward_to_host(
    host: *mut c_void,
    kind: u32,
    json: RStr<'_>,
    _reply: *mut RStr<'static>,
) -> i32 {
    // SAFETY: `enter` pointed `host` at a `Host` that outlives the call.
    let host = unsafe { *host.cast::<Host<'_>>() };
    // Read the text as bytes, because a C plugin may send invalid UTF-8.
    let json = json.as_rslice();
    if json.is_empty() {
        return host(kind, &[]);
    }
    // SAFETY: the ABI lends `len` bytes at `ptr` until this function returns.
    host(kind, unsafe {
        slice::from_raw_parts(json.as_ptr(), json.len())
    })
}

/// The value of the `TOOL_DEFINITION` symbol.
#[repr(C)]
#[derive(StableAbi)]
pub struct BxToolDefinition {
    magic: [u8; 8],
    abi_major: u32,
    abi_minor: u32,
    describe: Option<extern "C" fn(call: &BxCall<'_>) -> i32>,
    layout: *const c_void,
}

// SAFETY: `layout` is null or points at an immutable static.
unsafe impl Sync for BxToolDefinition {}

impl BxToolDefinition {
    /// Creates a definition that carries this crate's ABI version and type layout.
    pub const fn new(describe: Entry) -> Self {
        Self {
            magic: MAGIC,
            abi_major: ABI_MAJOR,
            abi_minor: ABI_MINOR,
            describe: Some(describe),
            layout: ptr::from_ref(Self::LAYOUT).cast(),
        }
    }

    /// Returns the plugin's `describe` function, or a one-line error if it was built for another ABI.
    pub fn check(&self) -> Result<Entry, String> {
        if self.magic != MAGIC {
            return Err("its TOOL_DEFINITION does not start with the magic BXPLUGIN".into());
        }
        if self.abi_major != ABI_MAJOR {
            return Err(format!(
                "it was built for ABI version {}, and this bx-mcp loads version {ABI_MAJOR}",
                self.abi_major
            ));
        }
        // SAFETY: with this magic and version, `layout` is null or abi_stable's static description.
        if let Some(layout) = unsafe { self.layout.cast::<TypeLayout>().as_ref() } {
            // abi_stable's report is dropped: it has hundreds of lines, and the fix is always a rebuild.
            check_layout_compatibility(Self::LAYOUT, layout).map_err(|_| {
                format!(
                    "its type layout ({} in {} {}) is not that of ABI version {ABI_MAJOR}; \
                     rebuild it with an unchanged bx-plugin",
                    layout.name(),
                    layout.package(),
                    layout.package_version(),
                )
            })?;
        }
        self.describe
            .ok_or_else(|| "its TOOL_DEFINITION has no describe function".into())
    }
}
