use clap::{CommandFactory, Parser};

use super::*;
use crate::cli::args::Arguments;

fn completed(words: &str, variables: &[(&str, &str)], file: &str) -> Result<Completed> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("profiler.toml");
    std::fs::write(&path, file)?;
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    let words = format!("profiler {words}").split_whitespace().map(OsString::from).collect();
    complete(&Arguments::command(), words, variables.chain([("PROFILER_CONFIG".into(), path.into())]))
}

fn parsed(words: &str, variables: &[(&str, &str)], file: &str) -> Arguments {
    Arguments::try_parse_from(completed(words, variables, file).unwrap().words).unwrap()
}

fn refusal(variables: &[(&str, &str)], file: &str) -> String {
    format!("{:#}", completed("", variables, file).err().unwrap())
}

#[test]
fn a_flag_wins_over_the_environment_which_wins_over_the_file() {
    let (variables, file) = ([("PROFILER_FREQ", "2"), ("PROFILER_PID", "5,6")], "freq = 3\npid = [7]");
    let rate = |words, variables| parsed(words, variables, file).record.kernel.freq;
    assert_eq!([rate("-F 1 -- app -F 9", &variables[..]), rate("", &variables), rate("", &[])], [1, 2, 3]);
    assert_eq!(parsed("--no-children", &variables, file).record.pid, [5, 6]);
    assert_eq!(parsed("-p 4", &variables, file).record.pid, [4]);
    let is_set = |value| parsed("", &[("PROFILER_NO_CHILDREN", value)], "pid = 1\nno_children = true");
    assert_eq!(["false", "1", ""].map(|value| is_set(value).record.no_children), [false, true, true]);
}

#[test]
fn lists_and_tables_give_repeated_flags() {
    let file = "\u{feff}verbose = 2\r\nduration = 1.5\r\ncomm = 'a*'\r\n[label]\r\nzone = 'a, b'\r\nrack = 7";
    let arguments = parsed("", &[("PROFILER_BLOCKLIST", "map<a, b>::at, -x,")], file);
    assert_eq!((arguments.verbose, arguments.record.duration.unwrap().as_millis()), (2, 1500));
    assert_eq!(arguments.record.label, [("rack".into(), "7".into()), ("zone".into(), "a, b".into())]);
    assert_eq!(arguments.record.blocklist, ["map<a, b>::at", "-x"]);
    assert_eq!(parsed("", &[("PROFILER_DROP_LABEL", "a,b\nc\n")], "").record.drop_label, ["a,b", "c"]);
}

#[test]
fn a_slip_is_named_with_its_place_and_the_nearest_key() {
    for (key, right) in [("frequency", "freq"), ("intervall", "interval"), ("Labels", "label")] {
        let message = refusal(&[], &format!("{key} = 1"));
        assert!(message.ends_with(&format!("unknown key '{key}'; did you mean '{right}'?")), "{message}");
    }
    assert!(refusal(&[], "freq = 1\n\nstats = secret").contains("profiler.toml: line 3: "));
    assert!(refusal(&[], "freq = [1]").contains("key 'freq': expected a string"));
    assert!(refusal(&[], "duration = 'soon'").starts_with("'duration' in "));
    assert!(refusal(&[("PROFILER_FREQ", "x")], "").starts_with("PROFILER_FREQ: expected a whole number"));
    let variables = [("PROFILER_DURATON", "1"), ("PROFILER_SERVICE_HOST", "1"), ("PROFILER_PORT", "1")];
    let warnings = completed("", &variables, "").unwrap().warnings;
    assert_eq!(warnings, ["PROFILER_DURATON is ignored; did you mean PROFILER_DURATION?"]);
}

#[test]
fn other_commands_and_help_are_left_alone() {
    for words in ["doctor", "--help"] {
        assert_eq!(completed(words, &[("PROFILER_OUTPUT", "x.svg")], "nonsense").unwrap().words.len(), 2);
    }
}

#[test]
fn the_released_settings_file_is_read_whole() {
    let file = include_str!("../../../../tests/fixtures/settings-1.toml");
    let Completed { words, warnings } = completed("", &[], file).unwrap();
    let flags: Vec<_> = words[1..].iter().map(|word| &word.to_str().unwrap()[2..]).collect();
    let flags: Vec<_> = flags.into_iter().filter(|flag| !flag.starts_with("config=")).collect();
    let expected = "blocklist=map<a, b>::at|blocklist=lib:libvault*|blocklist=comm:vault|comm=fixture-*|\
        drop-label=pid|duration=0.5|freq=49|interval=200ms|inverted|keep-dispatch-frames|label=rack=7|\
        label=region=west|listen=7777|listen-host=web-1|memory-limit=256M|min-width=0.25|\
        otlp=http://127.0.0.1:4317|otlp-header=x-tenant=a, b|otlp-protocol=grpc|output=out.folded|\
        output=svg:flame|parca=http://127.0.0.1:7070|pyroscope=http://127.0.0.1:4040|\
        pyroscope-header=X-Scope-OrgID=team|retain=7d|retain-size=1GiB|spool=spool|spool-size=1000000|\
        stats=stats.json|store=store|title=A \"quoted\" title|verbose";
    assert_eq!((flags.join("|"), warnings), (expected.into(), vec![]));
    let arguments = Arguments::try_parse_from(words).unwrap().record;
    assert_eq!((arguments.kernel.freq, arguments.memory_limit), (49, Some(256 << 20)));
    arguments.collectors.check_usage().unwrap();
    crate::cli::values::blocklist(&arguments.blocklist, &arguments.blocklist_file).unwrap();
}
