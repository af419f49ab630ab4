use std::time::{Duration, SystemTime};

use Framing::{Connect, Grpc, OtlpGrpc, OtlpHttp};
use base64::Engine;
use hyper::header::AUTHORIZATION;
use profiler_testing::{expect_calm, seeded};
use proptest::prelude::*;

use super::credentials::Identity;
use super::verdict::Reply;
use super::*;

fn judge(framing: Framing, status: u16, headers: &[(&str, &str)], body: &[u8]) -> Verdict {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Reply { status: status.try_into().unwrap(), headers, body: body.into(), is_whole: true }.judge(framing)
}

fn asked(verdict: Verdict) -> Option<Duration> {
    let Verdict::Retry { after, .. } = verdict else { panic!("{verdict:?}") };
    after
}

fn kind(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Accepted { .. } => "accepted",
        Verdict::Refused(_) => "refused",
        Verdict::Retry { .. } => "retry",
        Verdict::Blocked(_) => "blocked",
        Verdict::Doubtful(_) => "doubtful",
    }
}

#[test]
fn only_a_status_about_the_data_is_final() {
    let http = |framing, wanted| -> Vec<_> {
        (300..600).filter(|&status| kind(judge(framing, status, &[], b"")) == wanted).collect()
    };
    for framing in [OtlpHttp, Connect, OtlpGrpc, Grpc] {
        let (refused, doubtful): (&[u16], &[u16]) = match framing {
            OtlpHttp => (&[400, 409, 413, 422], &[500]),
            Connect => (&[400, 409, 413, 422], &[]),
            OtlpGrpc | Grpc => (&[409, 413, 422], &[400]),
        };
        assert_eq!(http(framing, "retry"), [429, 502, 503, 504]);
        assert_eq!([http(framing, "refused"), http(framing, "doubtful")], [refused, doubtful]);
        assert_eq!(http(framing, "blocked").len(), 300 - 4 - refused.len() - doubtful.len());
    }
    let grpc = |framing, wanted| -> Vec<_> {
        let verdict = |code: &u8| judge(framing, 200, &[("grpc-status", &code.to_string())], b"");
        (0..17).filter(|code| kind(verdict(code)) == wanted).collect()
    };
    for framing in [OtlpGrpc, Grpc] {
        assert_eq!(grpc(framing, "retry"), [1, 4, 10, 11, 14, 15]);
        assert_eq!(grpc(framing, "refused"), [3, 6]);
    }
    assert_eq!(grpc(OtlpGrpc, "blocked"), [5, 7, 12, 16]);
    assert_eq!(grpc(Grpc, "blocked"), [5, 7, 12, 13, 16]);
}

#[test]
fn a_few_failures_are_known_by_their_words() {
    let rate = "failed to make a GRPC request: resource_exhausted: push rate limit (4.0 MiB) exceeded";
    let series = "failed to make a GRPC request: resource_exhausted: Maximum active series limit exceeded";
    for (words, wanted) in [(rate, "retry"), (series, "refused")] {
        assert_eq!(kind(judge(OtlpHttp, 500, &[], words.as_bytes())), wanted);
        assert_eq!(kind(judge(OtlpGrpc, 200, &[("grpc-status", "2"), ("grpc-message", words)], b"")), wanted);
    }
    assert_eq!(
        kind(judge(OtlpHttp, 400, &[], b"Client sent an HTTP request to an HTTPS server.")),
        "blocked"
    );
    assert_eq!(kind(judge(Connect, 400, &[], b"<html>No required SSL certificate was sent")), "doubtful");
}

#[test]
fn a_success_needs_the_protocols_answer() {
    let protobuf = [("content-type", "application/x-protobuf")];
    for framing in [OtlpHttp, Connect] {
        for body in ["OK", "hi", "{}", r#"{"login":"/sso"}"#, "\n<!doctype html>", "\u{feff}<html>", "\n"] {
            for headers in [&[][..], &[("content-type", "text/plain")], &[("content-type", "text/html")]] {
                assert_eq!(kind(judge(framing, 200, headers, body.as_bytes())), "blocked", "{body}");
            }
        }
        assert_eq!(kind(judge(framing, 200, &protobuf, b"Please log in")), "blocked");
        assert_eq!(kind(judge(framing, 204, &[], b"")), "accepted");
        // A later version of the protocol may add fields.
        assert_eq!(kind(judge(framing, 200, &protobuf, b"\x10\x01")), "accepted");
        let cut = Reply {
            status: hyper::StatusCode::OK,
            headers: Default::default(),
            body: vec![],
            is_whole: false,
        };
        assert_eq!(kind(cut.judge(framing)), "retry");
    }
    let page = judge(OtlpHttp, 200, &[("content-type", "text/html")], b"<html>");
    let words = "its answer is a web page, and not the protocol's; check the URL and the credentials";
    assert_eq!(page, Verdict::Blocked(words.into()));
    assert_eq!(kind(judge(OtlpHttp, 200, &[], b"\x0a\x00")), "accepted");
    // A warning of this length starts like a page.
    assert_eq!(kind(judge(OtlpHttp, 200, &[], &[b"\n<\x12\x3a", &[b'w'; 0x3a][..]].concat())), "accepted");
    for framing in [OtlpGrpc, Grpc] {
        assert_eq!(kind(judge(framing, 200, &[], b"")), "blocked");
        assert_eq!(kind(judge(framing, 200, &[("grpc-status", "0")], b"Please log in")), "blocked");
        assert_eq!(kind(judge(framing, 200, &[("grpc-status", "0")], &[0; 5])), "accepted");
    }
}

#[test]
fn the_server_says_how_long_to_wait() {
    let wait = |text: &str| asked(judge(OtlpHttp, 429, &[("retry-after", text)], b"")).map(|it| it.as_secs());
    assert_eq!([wait("7"), wait("99999999"), wait("-1"), wait("soon")], [Some(7), Some(3600), None, None]);
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
    assert!((500..=600).contains(&wait(&date).unwrap()));

    let status = b"\x08\x08\x1a\x30\x0a\x28type.googleapis.com/google.rpc.RetryInfo\x12\x04\x0a\x02\x08\x05";
    let details = base64::engine::general_purpose::STANDARD.encode(status);
    let headers = [("grpc-status", "8"), ("grpc-status-details-bin", &details)];
    assert_eq!(asked(judge(OtlpGrpc, 200, &headers, b"")), Some(Duration::from_secs(5)));
}

#[test]
fn a_refusal_has_the_servers_words() {
    let refused = |words: &str| Verdict::Refused(words.into());
    let protobuf = [("content-type", "application/x-protobuf")];
    assert_eq!(judge(OtlpHttp, 400, &protobuf, b"\x08\x03\x12\x03bad"), refused("HTTP 400 Bad Request: bad"));
    assert_eq!(
        judge(Connect, 429, &[], br#"{"code":"x","message":"series limit"}"#),
        refused("HTTP 429 Too Many Requests: series limit")
    );
    let headers = [("grpc-status", "3"), ("grpc-message", "no%20name")];
    assert_eq!(judge(Grpc, 200, &headers, b""), refused("gRPC INVALID_ARGUMENT: no name"));
}

#[test]
fn a_partial_success_is_final() {
    let rejected = Verdict::Refused("2 of its profiles were rejected: old".into());
    assert_eq!(judge(OtlpHttp, 200, &[], b"\x0a\x07\x08\x02\x12\x03old"), rejected);
    assert_eq!(
        judge(OtlpGrpc, 200, &[("grpc-status", "0")], b"\0\0\0\0\x09\x0a\x07\x08\x02\x12\x03old"),
        rejected
    );
    assert_eq!(
        judge(OtlpHttp, 200, &[], b"\x0a\x05\x12\x03hmm"),
        Verdict::Accepted { warning: Some("hmm".into()) }
    );
}

#[test]
fn no_secret_survives_in_a_servers_words() {
    let address = Address::parse("https://user-hush:pass-hush@a?key=query-hush").unwrap();
    let headers = vec![parse_header("X-Key: two hush").unwrap()];
    let identity = Identity::new(&address, &Credentials { headers, ..Credentials::default() }).unwrap();
    let basic = identity.headers[AUTHORIZATION].to_str().unwrap();
    assert_eq!(basic, "Basic dXNlci1odXNoOnBhc3MtaHVzaA==");
    let words = format!("bad: two hush, {}, user-hush:pass-hush, /?key=query-hush", &basic[6..]);
    assert_eq!(identity.redact(&words), "bad: ***, ***, ***:***, /?key=***");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_reply_gets_a_verdict(body in prop::collection::vec(0..40u8, 0..30), code in "[0-9]{0,2}", status in 200..600u16) {
        let details = base64::engine::general_purpose::STANDARD.encode(&body);
        let headers = [("grpc-status", &*code), ("grpc-status-details-bin", &details), ("content-type", "proto")];
        expect_calm(|| [OtlpHttp, OtlpGrpc, Connect].into_iter().for_each(|it| _ = judge(it, status, &headers, &body)));
    }
}
