//! Isolation by seccomp and Landlock.

use std::io;

use landlock::{
    AccessFs, AccessNet, RestrictSelfAttr, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

use super::{Internet, Support, bpf, broker, rules, signals};

/// The versions of Landlock that first allow moves between folders, limit signals, and limit Unix
/// sockets by path.
const LANDLOCK_MOVES: u32 = 2;
const LANDLOCK_SCOPES: u32 = 6;
const LANDLOCK_UNIX_SOCKETS: u32 = 9;

/// Asking restricts nothing.
pub fn support() -> Support {
    if crate::is_portable() {
        return Support::default();
    }
    let (sockets, landlock) = (bpf::is_supported(), landlock_abi());
    let proxy = sockets && broker::is_supported();
    Support {
        sockets,
        signals: landlock >= LANDLOCK_SCOPES
            || landlock >= LANDLOCK_MOVES && proxy && bx_process::Subtree::is_supported(),
        own_unix_sockets: landlock >= LANDLOCK_UNIX_SOCKETS,
        proxy,
    }
}

/// Isolates this process for good, as far as the kernel can, and returns whether that is in full.
/// After an error, the process must run no more of a plugin's code.
pub fn enforce(internet: &Internet) -> io::Result<bool> {
    if crate::is_portable() {
        return Ok(false);
    }
    let (support, landlock) = (support(), landlock_abi());
    let mut filter = rules::filter(internet, support.own_unix_sockets);
    let mut guards_signals = landlock >= LANDLOCK_SCOPES;
    if support.sockets || landlock > 0 {
        rustix::thread::set_no_new_privs(true)?;
    }
    match internet {
        Internet::Proxy(address) => {
            let keeper = (!guards_signals).then(signals::keeper).flatten();
            if let Some(keeper) = keeper {
                signals::add_rules(&mut filter, keeper);
                guards_signals = true;
            }
            let sender = address.connect()?;
            let listener = match support.proxy {
                true => bpf::install_with_listener(&filter),
                false => Err(io::Error::other("it needs seccomp and Linux 5.14")),
            };
            match listener {
                // The listener is closed here, since its holder can let any call through.
                Ok(listener) => address.send(&sender, listener, keeper)?,
                Err(error) if address.is_required => {
                    let cause = format!("this system cannot enforce `hosts`: {error}");
                    return Err(io::Error::other(cause));
                }
                Err(_) => return enforce(&Internet::Closed),
            }
        }
        _ if support.sockets => bpf::install(&filter)?,
        _ => {}
    }
    // Even a ruleset that limits nothing else keeps the process from tracing those outside it.
    let guards_tracing = landlock >= LANDLOCK_MOVES;
    if guards_tracing {
        restrict(internet).map_err(io::Error::other)?;
    }
    Ok(support.sockets && guards_signals && guards_tracing)
}

/// Rights that the kernel does not know are left out.
fn restrict(internet: &Internet) -> Result<(), RulesetError> {
    // Unix sockets that are made inside the restriction stay reachable without a rule.
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::Refer | AccessFs::ResolveUnix)?
        .scope(Scope::AbstractUnixSocket | Scope::Signal)?;
    if !matches!(internet, Internet::Open) {
        // This is what keeps a socket from the broker from being connected to something else.
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    // Any ruleset forbids moving files between folders unless it allows that by name.
    let moves = path_beneath_rules(["/"], AccessFs::Refer);
    let ruleset = ruleset.create()?.add_rules(moves)?;
    ruleset.all_threads(true)?.restrict_self().map(drop)
}

/// The version of this kernel's Landlock, or 0 if that is missing or disabled.
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: libc::c_ulong = 1;
    if crate::is_portable() {
        return 0;
    }
    #[allow(unsafe_code, reason = "the landlock crate does not tell the version")]
    // SAFETY: with this flag the call only returns a number, and reads no memory.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_VERSION,
        )
    };
    version.try_into().unwrap_or(0)
}
