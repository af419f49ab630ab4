//! Hides a name by each means, and searches for it in all that the profiler writes, stores, sends and serves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::{fs, thread};

use profiler_tests::{Cgroup, Workspace};

use crate::{expect_failure, printed, with_files};

/// Every hidden name has this in it, and nothing else does.
const MARK: &str = "hush";
const PROCESS: &str = "hush-secrets-manager";
const FORMATS: &str = "-o out/a.pb.gz -o out/a.folded -o out/a.svg -o out/a.html -o out/a.stacks";
const TIMELINES: &str = "-o out/a.spall -o out/a.data";

/// A process, a stripped program, a stripped library and a function, each beside a program that stays.
fn workspace() -> Workspace {
    Workspace::built(&format!(
        "$CC $SRC/chain.c -o app; cp app {PROCESS}; strip -o hush-program app
        $CC -Dmiddle=hush_function $SRC/chain.c -o other
        $CC -s -shared -fPIC -Dmain=enter $SRC/chain.c -o libhush.so
        echo 'int enter(int, char **); int main(int n, char **words) {{ return enter(n, words); }}' >linked.c
        $CC linked.c -o linked -L. -lhush -Wl,-rpath,'$ORIGIN'"
    ))
}

/// Runs them all on a host and in a cgroup whose names are hidden too.
fn script(cgroup: &Cgroup, flags: &str) -> String {
    let work = format!(
        "{}; for program in app {PROCESS} hush-program other linked; do ./$program 0.15; done",
        cgroup.enter("hush-unit.service")
    );
    format!(
        "mkdir out; cat >hush-script <<'END'\n#!/bin/bash\n{work}\ntouch done; read -r _ || true\nEND
        chmod +x hush-script
        exec unshare --uts bash -c 'echo hush-host >/proc/sys/kernel/hostname; exec \"$@\"' - \
            $PROFILER -F 499 --stats out/stats.json {FORMATS} {flags} -- ./hush-script"
    )
}

fn blocklist() -> String {
    format!(
        "--blocklist comm:{PROCESS} --blocklist comm:hush-script --blocklist lib:hush-program \
        --blocklist 'lib:libhush.*' --blocklist hush_function"
    )
}

/// The files below `out` that have the text, once they are unpacked.
fn files_with(workspace: &Workspace, text: &str) -> Vec<String> {
    let search = format!(
        "find out -type f | sort | while read -r file; do
            if gzip -dcf <\"$file\" | grep -qai '{text}'; then echo \"$file\"; fi
        done"
    );
    workspace.succeed(&search).stdout.lines().map(str::to_owned).collect()
}

#[track_caller]
fn expect_hidden(workspace: &Workspace, said: &str) {
    assert_eq!(files_with(workspace, MARK), [""; 0]);
    // A warning about a pattern must say which one it means.
    let mut lines = said.lines().filter(|line| !line.starts_with("warning: blocklist pattern '"));
    assert!(!lines.any(|line| line.contains(MARK)), "{said}");
    let stacks = workspace.stacks_where("out/a.pb.gz", "");
    ["app .. main outer middle leaf", "other .. main outer leaf", "linked", "[blocked]"]
        .into_iter()
        .for_each(|kept| stacks.expect_some(kept));
}

#[test]
fn no_file_of_a_recording_has_a_hidden_name() {
    let (workspace, cgroup) = (workspace(), Cgroup::create());
    let labels = "--label host=public --drop-label systemd_unit";
    let outcome = workspace.succeed(&script(&cgroup, &format!("{TIMELINES} {} {labels}", blocklist())));
    expect_hidden(&workspace, &outcome.stderr);
    assert_eq!(files_with(&workspace, "outer").len(), 6, "perf.data leaves its names to the binaries");
    assert!(printed(&workspace, "info out/a.data").contains("public"));
}

#[test]
fn the_toolbox_takes_a_blocked_name_out_of_every_format() {
    let (workspace, cgroup) = (workspace(), Cgroup::create());
    let labels = "--drop-label host --drop-label cgroup --drop-label systemd_unit";
    workspace.succeed(&script(&cgroup, &format!("{TIMELINES} {labels}")));
    assert_eq!(files_with(&workspace, MARK).len(), 8);
    workspace.succeed("mv out in");
    for input in ["a.pb.gz", "a.spall", "a.data"] {
        let convert =
            format!("mkdir -p out; $PROFILER convert in/{input} {FORMATS} {TIMELINES} {}", blocklist());
        workspace.succeed(&convert);
        expect_hidden(&workspace, "");
    }
}

/// A collector that keeps each request's body as a file. It accepts none until the spool has been copied.
fn keep_requests(out: PathBuf) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let keep = move |(number, stream): (usize, TcpStream)| {
        let mut request = BufReader::new(&stream);
        let lines = request.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let mut body = Vec::new();
        request.take(header("content-length: ").parse().unwrap_or(0)).read_to_end(&mut body).ok();
        let name = if header("POST ").contains("Push") { "pyroscope" } else { "otlp" };
        // Pyroscope's request holds gzipped files.
        let starts = (0..body.len()).filter(|&at| at == 0 || body[at..].starts_with(b"\x1f\x8b\x08"));
        for at in starts {
            fs::write(out.join(format!("{name}-{number}-{at}")), &body[at..]).ok();
        }
        let status = if out.join("spooled").exists() { "200 OK" } else { "503 Busy" };
        let headers =
            format!("content-type: {}\r\ncontent-length: 0\r\nconnection: close", header("content-type: "));
        (&stream).write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").as_bytes()).ok();
    };
    thread::spawn(move || listener.incoming().flatten().enumerate().for_each(keep));
    port
}

#[test]
fn no_store_spool_export_or_route_has_a_hidden_name() {
    let (workspace, cgroup) = (workspace(), Cgroup::create());
    let collector = format!("http://127.0.0.1:{}", keep_requests(workspace.path("out")));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let flags = format!(
        "--interval 300ms --listen {port} --store out/store --spool spool --otlp {collector} \
        --pyroscope {collector} --drop-label host --drop-label cgroup --drop-label systemd_unit {}",
        blocklist()
    );
    let mut profiler = workspace.start_profiler(&script(&cgroup, &flags));
    workspace.succeed(&format!(
        "get() {{ curl -sSf --noproxy '*' -o \"out/route-$1\" \"http://127.0.0.1:{port}/$2\"; }}
        capture() {{ get capture-$1 'debug/pprof/profile?seconds=0.5'; }}
        capture first; for number in $(seq 200); do [[ -e done ]] || capture $number; done
        # This one outlasts the window in which the work ended.
        capture last
        get page ''; get metrics metrics
        for format in pprof folded svg; do get $format \"download?format=$format\"; done
        for query in overview graph timeline; do get $query api/$query; done
        for key in host comm exe thread service_name cgroup; do
            get $key api/labels?key=$key; get by-$key api/timeline?by=$key
        done
        mkdir spooled; cp spool/*/*.unsent spooled; mv spooled out"
    ));
    profiler.release();
    expect_hidden(&workspace, &profiler.wait(&workspace).expect_status(0).stderr);
    let searched = files_with(&workspace, "outer");
    for place in ["store/", "spooled/", "otlp-", "pyroscope-", "route-capture", "route-graph", "route-pprof"]
    {
        assert!(searched.iter().any(|file| file[4..].starts_with(place)), "{place} is not in {searched:?}");
    }
}

#[test]
fn a_line_of_a_blocklist_file_blocks_what_was_meant_or_is_refused() {
    let workspace = with_files(&[("in", "vault;main 1\nweb;main;secret_fn 2\n")]);
    for (line, left) in [
        ("comm: vault", "web;main;secret_fn 2\n"),
        ("COMM:vault", "web;main;secret_fn 2\n"),
        ("\"secret_fn\"", "vault;main 1\nweb;main 2\n"),
        ("secret_fn,", "vault;main 1\nweb;main 2\n"),
        ("secret_fn # why", "vault;main 1\nweb;main 2\n"),
    ] {
        fs::write(workspace.path("list"), line).unwrap();
        assert_eq!(printed(&workspace, "convert in --blocklist-file list -o -"), left, "{line}");
    }
    fs::write(workspace.path("list"), "# ours\nsecret_fn, other_fn\n").unwrap();
    expect_failure(
        &workspace,
        "--blocklist-file list -- touch ran",
        125,
        "line 2: 'secret_fn, other_fn' looks like",
    );
    assert!(!workspace.path("ran").exists());
}
