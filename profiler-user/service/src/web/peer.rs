//! Finds the user who owns the other end of a TCP connection within this machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bytemuck::{Pod, Zeroable};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NO_COOKIE: [u32; 2] = [u32::MAX; 2];
/// The index of `lo`. A look-up for it finds the sockets that are bound to it, and those bound to no device.
const LOOPBACK_DEVICE: u32 = 1;

/// Where the kernel tells of its TCP sockets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SocketTable {
    /// One look-up, however many sockets there are.
    SockDiag,
    /// For a kernel without `CONFIG_INET_DIAG`, or a sandbox without netlink.
    Procfs,
}

struct Socket {
    remote_port: u16,
    user: u32,
    inode: u64,
}

impl SocketTable {
    /// Chooses sock_diag if it finds our own listening socket.
    pub fn that_shows(listening: SocketAddr) -> Self {
        match ask_sock_diag(listening, listening) {
            Some(_) => Self::SockDiag,
            None => Self::Procfs,
        }
    }

    /// The owner of the socket at `peer` that is connected to `ours`, if a process still holds it.
    pub fn owner(self, peer: SocketAddr, ours: SocketAddr) -> Option<u32> {
        let socket = match self {
            Self::SockDiag => ask_sock_diag(peer, ours),
            Self::Procfs => search_procfs(peer, ours),
        }?;
        // A socket that is closed or in TIME_WAIT has no inode, and may report uid 0 whoever made it.
        // For a connection that has gone, sock_diag gives any socket that listens on the peer's port.
        (socket.inode != 0 && socket.remote_port == ours.port()).then_some(socket.user)
    }
}

/// `struct nlmsghdr`
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port_id: u32,
}

/// `struct inet_diag_sockid`. Ports and addresses are big-endian.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct SocketId {
    local_port: [u8; 2],
    remote_port: [u8; 2],
    local_address: [u8; 16],
    remote_address: [u8; 16],
    device: u32,
    cookie: [u32; 2],
}

/// A header and `struct inet_diag_req_v2`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Request {
    header: Header,
    family: u8,
    protocol: u8,
    extensions_and_padding: [u8; 2],
    states: u32,
    id: SocketId,
}

/// A header and `struct inet_diag_msg`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Response {
    header: Header,
    family_state_and_timer: [u8; 4],
    id: SocketId,
    expiry_and_queues: [u32; 3],
    user: u32,
    inode: u32,
}

fn ask_sock_diag(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    // The kernel keeps a connection between v4-mapped addresses with those of IPv4.
    let octets = |address: SocketAddr| match address.ip().to_canonical() {
        IpAddr::V4(ip) => bytemuck::cast([ip.octets(), [0; 4], [0; 4], [0; 4]]),
        IpAddr::V6(ip) => ip.octets(),
    };
    let family = if local.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let request = Request {
        header: Header {
            length: size_of::<Request>() as u32,
            kind: SOCK_DIAG_BY_FAMILY,
            flags: libc::NLM_F_REQUEST as u16,
            ..Header::zeroed()
        },
        family: family as u8,
        protocol: libc::IPPROTO_TCP as u8,
        extensions_and_padding: [0; 2],
        states: u32::MAX,
        id: SocketId {
            local_port: local.port().to_be_bytes(),
            remote_port: remote.port().to_be_bytes(),
            local_address: octets(local),
            remote_address: octets(remote),
            device: LOOPBACK_DEVICE,
            cookie: NO_COOKIE,
        },
    };
    let Response { id, user, inode, .. } = exchange(&request).ok()??;
    Some(Socket { remote_port: u16::from_be_bytes(id.remote_port), user, inode: inode.into() })
}

/// `None` if the kernel answers with an error, as it does for a socket that it does not have.
fn exchange(request: &Request) -> io::Result<Option<Response>> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(netlink::SOCK_DIAG))?;
    // The kernel has queued its answer by the time that this returns.
    net::send(&socket, bytemuck::bytes_of(request), SendFlags::empty())?;
    let mut response = Response::zeroed();
    let (length, _) = net::recv(&socket, bytemuck::bytes_of_mut(&mut response), RecvFlags::empty())?;
    Ok((length == size_of::<Response>() && response.header.kind == SOCK_DIAG_BY_FAMILY).then_some(response))
}

fn search_procfs(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    let is_at = |text: &str, address: SocketAddr| {
        parse_address(text) == Some((address.ip().to_canonical(), address.port()))
    };
    let tables =
        ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().filter_map(|it| File::open(it).ok());
    let mut lines = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    lines.find_map(|line| match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, from, to, _, _, _, _, user, _, inode, ..] if is_at(from, local) && is_at(to, remote) => {
            Some(Socket { remote_port: remote.port(), user: user.parse().ok()?, inode: inode.parse().ok()? })
        }
        _ => None,
    })
}

/// The kernel prints an address as 32-bit words in the processor's byte order.
fn parse_address(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let word = |at: usize| u32::from_str_radix(address.get(8 * at..8 * at + 8)?, 16).ok();
    let address: IpAddr = match address.len() {
        8 => Ipv4Addr::from(word(0)?.to_ne_bytes()).into(),
        _ => Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>([word(0)?, word(1)?, word(2)?, word(3)?])).into(),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{Shutdown, TcpListener, TcpStream};

    use super::*;

    const MAPPED: &str = "::ffff:127.0.0.1";

    #[test]
    fn a_peer_has_an_owner_only_while_a_process_holds_it() {
        let user = rustix::process::geteuid().as_raw();
        let pairs =
            [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", MAPPED), (MAPPED, "127.0.0.1"), ("::1", "::1")];
        for (server, client) in pairs {
            let listener = TcpListener::bind((server, 0)).unwrap();
            let ours = listener.local_addr().unwrap();
            let client = TcpStream::connect((client, ours.port())).unwrap();
            let (mut accepted, peer) = listener.accept().unwrap();
            let owners =
                |peer| [SocketTable::that_shows(ours), SocketTable::Procfs].map(|it| it.owner(peer, ours));
            assert_eq!(owners(peer), [Some(user); 2], "{peer}");

            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(accepted.read(&mut [0]).unwrap(), 0);
            assert_eq!(owners(peer), [Some(user); 2], "{peer}, half closed");
            // This takes the peer to TIME_WAIT.
            accepted.shutdown(Shutdown::Write).unwrap();
            assert_eq!((&client).read(&mut [0]).unwrap(), 0);
            drop(client);
            assert_eq!(owners(peer), [None; 2], "{peer}, closed");

            let bystander = TcpListener::bind((server, 0)).unwrap();
            assert_eq!(owners(bystander.local_addr().unwrap()), [None; 2], "a listener is no peer");
        }
    }
}
