//! The system calls that an isolated process may not make.

use libc::{
    AF_INET, AF_INET6, AF_UNIX, EACCES, EAFNOSUPPORT, ENOSYS, EOPNOTSUPP, EPERM, SYS_socket,
    SYS_socketpair, c_int, c_long,
};

use super::Internet;
use super::bpf::Action::{Allow, AskBroker, Fail};
use super::bpf::{Filter, equals, is_null, masked};

/// The bits of a socket's type that are not flags.
pub const SOCKET_TYPE: c_int = 0xf;

/// These look as if the kernel had been built without them, which programs are ready for.
const ABSENT: &[c_long] = &[
    // io_uring makes and connects sockets with no system call that a filter would see.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // A process could make the broker wait for ever to read an address from its memory.
    libc::SYS_userfaultfd,
    // Keyrings hold the user's secrets, and a request for a key can make the kernel ask DNS.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Message queues, semaphores and System V memory are shared by all of a user's processes.
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// `landlock_guards_unix` says that Landlock keeps the process from others' Unix sockets.
pub fn filter(internet: &Internet, landlock_guards_unix: bool) -> Filter {
    let mut filter = Filter::new();
    unix_sockets(&mut filter, landlock_guards_unix);
    internet_sockets(&mut filter, internet);
    // Programs list the machine's addresses this way, and some cannot start if that fails.
    let routes = [equals(0, libc::AF_NETLINK), equals(2, libc::NETLINK_ROUTE)];
    filter.add(SYS_socket, &routes, Allow);
    filter.add(SYS_socket, &[], Fail(EAFNOSUPPORT));
    filter.add(SYS_socketpair, &[], Fail(EACCES));

    for &call in ABSENT {
        filter.add(call, &[], Fail(ENOSYS));
    }
    // This would type into a terminal, and so into the user's shell.
    let fake_input = equals(1, libc::TIOCSTI as c_int);
    filter.add(libc::SYS_ioctl, &[fake_input], Fail(EPERM));
    // To lower another process's limit on CPU time is a way to kill it.
    filter.add(libc::SYS_prlimit64, &[equals(0, 0)], Allow);
    filter.add(libc::SYS_prlimit64, &is_null(2), Allow);
    filter.add(libc::SYS_prlimit64, &[], Fail(EPERM));
    filter
}

fn unix_sockets(filter: &mut Filter, landlock_guards_them: bool) {
    let unix = equals(0, AF_UNIX);
    if landlock_guards_them {
        filter.add(SYS_socket, &[unix], Allow);
        filter.add(SYS_socketpair, &[unix], Allow);
        return;
    }
    // A filter cannot see a path. Datagram pairs are closed too, since they can send to any path.
    filter.add(SYS_socket, &[unix], Fail(EACCES));
    for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
        filter.add(SYS_socketpair, &[unix, masked(1, SOCKET_TYPE, kind)], Allow);
    }
}

fn internet_sockets(filter: &mut Filter, internet: &Internet) {
    let (ipv4, ipv6) = match internet {
        Internet::Closed => (Fail(EACCES), Fail(EACCES)),
        Internet::Open => (Allow, Allow),
        // With this error, programs that prefer IPv6 fall back to IPv4.
        Internet::Proxy(_) => (AskBroker, Fail(EAFNOSUPPORT)),
    };
    filter.add(SYS_socket, &[equals(0, AF_INET)], ipv4);
    filter.add(SYS_socket, &[equals(0, AF_INET6)], ipv6);
    if !matches!(internet, Internet::Proxy(_)) {
        return;
    }
    filter.add(libc::SYS_connect, &[], AskBroker);
    filter.add(libc::SYS_bind, &[], AskBroker);
    // TCP Fast Open connects without `connect`.
    let flags_of = [
        (libc::SYS_sendto, 3),
        (libc::SYS_sendmsg, 2),
        (libc::SYS_sendmmsg, 3),
    ];
    for (call, flags) in flags_of {
        let fast_open = masked(flags, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN);
        filter.add(call, &[fast_open], Fail(EOPNOTSUPP));
    }
    // Once the host has gone, the process could otherwise become its own broker.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int;
    let wants_listener = masked(1, listener, listener);
    filter.add(libc::SYS_seccomp, &[wants_listener], Fail(libc::EBUSY));
}
