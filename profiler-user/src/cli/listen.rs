//! `--listen`, and the flags that guard it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use profiler_capture::process::procfs::host_name;
use profiler_profiles::read_text;
use profiler_service::source::{SourceAccess, SourceFiles};
use profiler_service::web::{Access, Audience};

use super::exit::WrongUsage;
use super::terminal::say;

const SERVER: &str = "Server";

#[derive(Args)]
pub struct ListenArguments {
    /// Serve the page, /metrics and /healthz on PORT of loopback, or on HOST:PORT. Port 0 picks a free one.
    /// Without a token, only root, our own user and whoever called sudo get profiles
    #[arg(long, value_name = "ADDR", value_parser = Address::parse, help_heading = SERVER)]
    pub listen: Option<Address>,
    /// Ask for the token in this file, as a bearer token or as a browser's password
    #[arg(long, value_name = "FILE", help_heading = SERVER)]
    listen_token_file: Option<PathBuf>,
    /// Serve profiles to anybody who can reach the address, which on loopback is every user of this machine
    #[arg(long, help_heading = SERVER)]
    listen_without_token: bool,
    /// Without a token, also answer requests for this host name; repeatable
    #[arg(long, value_name = "NAME", help_heading = SERVER)]
    listen_host: Vec<String>,
    /// Show source from below this folder on the page, to all who may read profiles; repeatable
    #[arg(long, value_name = "DIR", help_heading = SERVER)]
    source_dir: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self { host: Ipv4Addr::LOCALHOST.to_string(), port }
    }

    fn parse(text: &str) -> Result<Self> {
        let expected = "expected a port, or an address such as 127.0.0.1:7100 or [::1]:7100";
        let Some((host, port)) = text.rsplit_once(':') else {
            return text.parse().ok().map(Self::loopback).context(expected);
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        ensure!(bracketed.is_some() || !host.contains([':', '/']), expected);
        let host = if host.is_empty() { "0.0.0.0" } else { bracketed.unwrap_or(host) };
        Ok(Self { host: host.into(), port: port.parse().ok().context(expected)? })
    }

    /// IPv4 first, which is where `ssh -L` and most clients look for `localhost`.
    fn resolve(&self) -> Result<SocketAddr> {
        let found = (self.host.as_str(), self.port).to_socket_addrs().ok();
        let first = found.and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        first.with_context(|| format!("cannot listen on {}: no such host", self.host))
    }
}

impl ListenArguments {
    pub fn bind(&self, wanted: &Address) -> Result<(TcpListener, Access)> {
        let address = wanted.resolve()?;
        let token = self.listen_token_file.as_deref().map(|path| {
            read_token(path).with_context(|| format!("cannot read a token from {}", path.display()))
        });
        let token = token.transpose()?;
        ensure!(
            address.ip().to_canonical().is_loopback() || token.is_some() || self.listen_without_token,
            WrongUsage(format!(
                "other machines could read profiles at {address}; \
                 add --listen-token-file FILE or --listen-without-token, or give only a port"
            ))
        );
        let sources = SourceFiles::new(&self.source_dir, SourceAccess::PublicInFolders)?;
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let hosts = [host_name(), wanted.host.clone()].into_iter().chain(self.listen_host.clone()).collect();
        let audience = match token {
            Some(token) => Audience::Token(token),
            None if self.listen_without_token => Audience::Anybody,
            None => Audience::Users(trusted_users()),
        };
        Ok((listener, Access { audience, hosts, sources }))
    }

    /// For a server that holds no capabilities. If it answers only its own user and root, it has no rights to lend.
    pub fn allow_own_files(&self, access: &mut Access) -> Result<()> {
        let own = rustix::process::geteuid().as_raw();
        let is_private = |users: &[u32]| own != 0 && users.iter().all(|user| [0, own].contains(user));
        if matches!(&access.audience, Audience::Users(users) if is_private(users)) {
            access.sources = SourceFiles::new(&self.source_dir, SourceAccess::AnyFile)?;
        }
        Ok(())
    }
}

/// Root, our own user, and whoever called sudo, also to run us as a user other than root.
fn trusted_users() -> Vec<u32> {
    let sudo_caller = std::env::var("SUDO_UID").ok().and_then(|id| id.parse().ok());
    [0, rustix::process::geteuid().as_raw()].into_iter().chain(sudo_caller).collect()
}

/// `host` is `None` if the user has hidden the machine's name.
pub fn announce(listener: &TcpListener, host: Option<&str>) -> Result<()> {
    let address = listener.local_addr()?;
    say(format!("Listening on http://{address}"));
    if address.ip().to_canonical().is_loopback() {
        let (port, host) = (address.port(), host.unwrap_or("HOST"));
        say(format!(
            "From another machine: ssh -L {port}:{address} {host}, then open http://localhost:{port}"
        ));
    }
    Ok(())
}

fn read_token(path: &Path) -> Result<String> {
    let text = read_text(path, 1)?;
    let token = text.trim();
    ensure!(!token.is_empty(), "the file is empty");
    ensure!(
        token.len() <= 4096 && token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "a token is one line of at most 4096 printable ASCII characters"
    );
    Ok(token.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_as_people_write_them() {
        for (text, address) in [
            ("80", "127.0.0.1:80"),
            (":0", "0.0.0.0:0"),
            ("[::1]:9", "[::1]:9"),
            ("localhost:7", "127.0.0.1:7"),
        ] {
            assert_eq!(Address::parse(text).unwrap().resolve().unwrap().to_string(), address);
        }
        for text in ["", "localhost", "65536", "::1", "a:b", "http://a:1", "-1"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
