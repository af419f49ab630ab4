use std::fs;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, lchown, symlink};

use profiler_profiles::examples::recording;
use tempfile::TempDir;

use super::*;

const FOLDED: &str = "web;main 3\n";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Rescues into this folder, after one that does not work.
    fn prepare(&self, names: &[&str]) -> Result<Outputs> {
        let targets: Vec<_> =
            names.iter().map(|name| Target { format: Format::Folded, path: self.at(name) }).collect();
        let mut outputs = Outputs::prepare_with_defaults_in(Some(self.0.path()), &targets, None, None)?;
        outputs.rescue_folders = vec![self.at("missing"), self.at("")];
        Ok(outputs)
    }
}

fn write(outputs: &Outputs) -> Vec<Written> {
    outputs.write(&recording(&[("web", "main", 3)]), &[], Some("{}"))
}

fn rescued_content(written: &Written) -> String {
    let Written::Failed { rescued: Some(path), .. } = written else { panic!("{written:?}") };
    fs::read_to_string(path).unwrap()
}

#[test]
fn earlier_default_files_move_only_when_the_new_ones_are_ready() {
    let folder = Folder::new();
    fs::write(folder.at("profile.folded"), "earlier").unwrap();
    let outputs = folder.prepare(&[]).unwrap();
    assert_eq!(folder.names(), ["profile.folded"]);
    assert!(matches!(write(&outputs)[..], [Written::Saved(_), Written::Saved(_), Written::Saved(_)]));
    assert_eq!(folder.names(), ["profile.folded", "profile.folded.old", "profile.pb.gz", "profile.svg"]);
    assert_eq!([folder.read("profile.folded"), folder.read("profile.folded.old")], [FOLDED, "earlier"]);
}

#[test]
fn a_named_file_is_replaced_by_a_private_one() {
    let folder = Folder::new();
    fs::write(folder.at("out"), "earlier").unwrap();
    let mode = || fs::metadata(folder.at("out")).unwrap().mode() & 0o777;
    write(&folder.prepare(&["out"]).unwrap());
    assert_eq!((folder.names(), folder.read("out"), mode()), (vec!["out".into()], FOLDED.into(), 0o600));
}

#[test]
fn what_cannot_be_written_is_refused_and_leaves_nothing() {
    let folder = Folder::new();
    fs::create_dir(folder.at("sub")).unwrap();
    symlink("sub", folder.at("link")).unwrap();
    symlink("loop", folder.at("loop")).unwrap();
    for (names, cause) in [
        (&["good", "missing/out"][..], "its folder does not exist"),
        (&["sub"], "it is a folder"),
        (&["out/"], "it names a folder"),
        (&["loop/out"], "symbolic links"),
        (&["/dev/null/out"], "Not a directory"),
        (&[&"long".repeat(99)], "too long"),
        (&["/proc/out"], "cannot write /proc/out"),
        (&["/dev/fd/999999"], "Bad file descriptor"),
        (&["sub/out", "link/../sub/./out"], "the same file"),
        (&["/dev/stdout", "/dev/fd/1"], "only one output can go to stdout"),
    ] {
        let message = folder.prepare(names).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(folder.names(), ["link", "loop", "sub"]);
}

#[test]
fn pprof_is_not_sent_to_a_terminal() {
    let prepare = |text: &str| Outputs::prepare(&[text.parse().unwrap()], None, None);
    assert!(prepare("pprof:/dev/ptmx").unwrap_err().to_string().contains("terminal"));
    assert!(prepare("folded:/dev/ptmx").is_ok());
}

#[test]
fn stats_are_an_output_like_any_other() {
    let folder = Folder::new();
    let prepare =
        |target: &str, stats: &Path| Outputs::prepare(&[target.parse().unwrap()], Some(stats), None);
    write(&prepare("/dev/null", &folder.at("stats")).unwrap());
    assert_eq!(folder.read("stats"), "{}\n");
    assert!(prepare("-", Path::new("-")).unwrap_err().to_string().contains("stdout"));
}

#[test]
fn a_link_to_a_file_is_replaced_and_never_written_through() {
    let folder = Folder::new();
    fs::write(folder.at("precious"), "kept").unwrap();
    symlink("precious", folder.at("early")).unwrap();
    let outputs = folder.prepare(&["early", "late"]).unwrap();
    symlink("precious", folder.at("late")).unwrap();
    write(&outputs);
    assert_eq!(["precious", "early", "late"].map(|name| folder.read(name)), ["kept", FOLDED, FOLDED]);
}

#[test]
fn files_go_to_their_owner_and_only_trusted_links_are_followed() {
    // Only root can give files away; anyone else can check the part about their own.
    let is_root = rustix::process::geteuid().is_root();
    let folder = Folder::new();
    let own = fs::metadata(folder.at("")).unwrap();
    let owner = if is_root { (4242, 4343) } else { (own.uid(), own.gid()) };
    symlink(".", folder.at("link")).unwrap();
    lchown(folder.at("link"), Some(owner.0), None).unwrap();
    let targets = [Target { format: Format::Folded, path: folder.at("link/out") }];
    write(&Outputs::prepare(&targets, None, Some(owner)).unwrap());
    let written = fs::metadata(folder.at("out")).unwrap();
    assert_eq!((written.uid(), written.gid()), owner);
    assert_eq!(Outputs::prepare(&targets, None, None).is_err(), is_root);
}

#[test]
fn streams_are_written_in_place() {
    let folder = Folder::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.at("fifo"), rustix::fs::Mode::RWXU).unwrap();
    fs::write(folder.at("log"), "earlier\n").unwrap();
    let log = File::options().append(true).open(folder.at("log")).unwrap();
    let descriptor = format!("/dev/fd/{}", log.as_raw_fd());
    assert!(folder.prepare(&["log", &descriptor]).unwrap_err().to_string().contains("the same file"));
    let outputs = folder.prepare(&["fifo", &descriptor, "/dev/null", "/dev/null"]).unwrap();
    let mut reader =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.at("fifo")).unwrap();
    assert!(write(&outputs).iter().all(|written| matches!(written, Written::Saved(_))));

    let mut piped = [0; FOLDED.len()];
    reader.read_exact(&mut piped).unwrap();
    assert_eq!(piped, FOLDED.as_bytes());
    assert!(fs::metadata(folder.at("fifo")).unwrap().file_type().is_fifo());
    assert_eq!(folder.read("log"), format!("earlier\n{FOLDED}"));
}

#[test]
fn a_closed_pipe_on_stdout_is_no_error() {
    let (_, writer) = std::io::pipe().unwrap();
    let mut outputs = Folder::new().prepare(&["/dev/stdout"]).unwrap();
    outputs.outputs[0].destination =
        Destination::Open { file: std::os::fd::OwnedFd::from(writer).into(), is_stdout: true, id: None };
    assert!(matches!(write(&outputs)[..], [Written::Stdout]));
}

#[test]
fn a_full_disk_or_a_vanished_folder_does_not_lose_the_profile() {
    let folder = Folder::new();
    fs::create_dir(folder.at("sub")).unwrap();
    symlink("/dev/full", folder.at("full")).unwrap();
    let outputs = folder.prepare(&["sub/out", "full", "good"]).unwrap();
    fs::remove_dir(folder.at("sub")).unwrap();
    let written = write(&outputs);
    assert_eq!(
        [rescued_content(&written[0]), rescued_content(&written[1]), folder.read("good")],
        [FOLDED; 3]
    );
}

#[test]
fn a_write_that_fails_halfway_changes_nothing() {
    let folder = Folder::new();
    fs::write(folder.at("profile.pb.gz"), "earlier").unwrap();
    let outputs = folder.prepare(&[]).unwrap();
    let fail = |file: &mut File| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
    let written = outputs.write_one(&outputs.outputs[0], ".pb.gz", &fail);
    assert!(matches!(written, Written::Failed { rescued: None, .. }));
    assert_eq!(
        (folder.names(), folder.read("profile.pb.gz")),
        (vec!["profile.pb.gz".into()], "earlier".into())
    );
}
