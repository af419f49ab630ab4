//! An HTTP server on loopback, whose every answer a test chooses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

pub struct Receiver {
    pub url: String,
    requests: mpsc::Receiver<Request>,
}

pub struct Request {
    pub head: String,
    pub body: Vec<u8>,
    stream: TcpStream,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, (sender, requests)) =
            (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            listener.incoming().filter_map(|it| read(it.ok()?)).try_for_each(|it| sender.send(it).ok())
        });
        Self { url, requests }
    }

    #[track_caller]
    pub fn next(&self) -> Request {
        self.requests.recv_timeout(Duration::from_secs(30)).expect("no request came")
    }

    pub fn is_idle(&self) -> bool {
        self.requests.try_recv().is_err()
    }
}

fn read(stream: TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: String = lines.map(|line| line + "\n").collect();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.or(head.starts_with("GET ").then_some("0"))?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Request { head, body, stream: reader.into_inner() })
}

impl Request {
    /// `status` may go on with more lines of the head.
    pub fn answer(mut self, status: &str) -> Self {
        write!(self.stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        self
    }

    pub fn accept(self) -> Self {
        self.answer("200 OK")
    }

    /// The client may hang up before it has all of the body.
    pub fn send(mut self, body: &[u8]) {
        write!(self.stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
            .unwrap();
        self.stream.write_all(body).ok();
    }

    /// Answers with a body that never ends, until the client hangs up.
    pub fn flood(mut self, status: &str) {
        write!(self.stream, "HTTP/1.1 {status}\r\n\r\n").unwrap();
        while self.stream.write_all(&[b'x'; 1 << 16]).is_ok() {}
    }

    #[track_caller]
    pub fn expect_empty(self) -> Self {
        let mut plain = Vec::new();
        if !self.body.is_empty() {
            flate2::read::GzDecoder::new(&*self.body).read_to_end(&mut plain).expect("it has data");
        }
        assert!(plain.is_empty(), "it has data");
        self
    }

    /// In a request to Pyroscope, which `window` gave this name.
    #[track_caller]
    pub fn expect_service(self, name: &str) -> Self {
        let wanted = format!("service_name\x12{}{name}", name.len() as u8 as char);
        assert!(memchr::memmem::find(&self.body, wanted.as_bytes()).is_some(), "not {name}");
        self
    }
}
