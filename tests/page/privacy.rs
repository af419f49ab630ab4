//! Who may read a store's files.

use profiler_tests::Workspace;

use crate::released::{HOUR, plant, with_released_store};
use crate::server::as_user;

const RECORD: &str = "$PROFILER --store store -- true";

/// The distinct kinds, modes and owners below `store`, of all that passes `find`'s `tests`.
fn modes(workspace: &Workspace, tests: &str) -> Vec<String> {
    let listing = workspace.succeed(&format!("find store {tests} -printf '%y %m %U:%G\\n' | sort -u"));
    listing.stdout.lines().map(Into::into).collect()
}

#[test]
fn a_new_store_is_private_whatever_the_umask() {
    for (setup, owner) in [
        ("umask 0", "0:0"),
        ("umask 777", "0:0"),
        ("mkdir -m 755 store; export SUDO_UID=1234 SUDO_GID=55", "1234:55"),
    ] {
        let workspace = Workspace::empty();
        workspace.succeed(&format!("{setup}; {RECORD}"));
        assert_eq!(modes(&workspace, ""), [format!("d 700 {owner}"), format!("f 600 {owner}")], "{setup}");
    }
}

#[test]
fn an_old_store_becomes_private_and_nothing_else_changes() {
    // Below a setgid folder, the old store's folders have that bit without anybody's choice.
    for setup in ["", "chmod g+s store store/*/"] {
        let workspace = with_released_store();
        let (hour, window) = (format!("store/{HOUR}"), HOUR.replace('-', ""));
        workspace.succeed(&format!(
            "umask 022; mkdir -p other store/spool; touch other/{{a,b}} store/spool/mine {hour}/mine
             ln -s ../other store/2020-01-01T00; ln -s ../../other/a {hour}/{window}5900.000Z_1ms.pb.gz
             ln other/b {hour}/{window}5901.000Z_1ms.pb.gz; {setup}"
        ));
        let others = "stat -c '%n %a' other other/* store/spool store/*/mine";
        let before = workspace.succeed(others).stdout;
        workspace.succeed(RECORD).expect_said("is now private");
        assert_eq!(workspace.succeed(others).stdout, before);
        let ours = "! -type l ! -name spool ! -name mine ! -name '*Z_1ms.pb.gz'";
        assert_eq!(modes(&workspace, ours), ["d 700 0:0", "f 600 0:0"]);
    }
}

#[test]
fn a_folder_with_other_things_in_it_keeps_its_mode() {
    let workspace = Workspace::empty();
    workspace.succeed(&format!("mkdir -m 755 store; install -m 644 /dev/null store/notes; {RECORD}"));
    assert_eq!(workspace.succeed("stat -c %a store store/notes").stdout, "755\n644\n");
    assert_eq!(modes(&workspace, "-mindepth 1 ! -name notes"), ["d 700 0:0", "f 600 0:0"]);
}

#[test]
fn a_store_stays_shared_with_a_group_until_that_is_undone() {
    let workspace = with_released_store();
    plant(&workspace, "store", "yesterday", 1);
    workspace.succeed("cp $PROFILER profiler; chmod a+rx profiler; chgrp 55 store; chmod 2750 store");
    for _ in 0..2 {
        workspace.succeed(&format!(
            "umask 077; {RECORD}; rm store/*/*.index; $PROFILER history store --function leaf"
        ));
        assert_eq!(modes(&workspace, ""), ["d 2750 0:55", "f 640 0:55"]);
    }
    let read = "./profiler top store --format json";
    let member = workspace.succeed(&format!("setpriv --reuid 1234 --regid 1234 --groups 55 {read}"));
    assert_eq!(member.stdout, workspace.succeed(read).stdout);
    workspace.run(&format!("{} {read}", as_user(1234))).expect_status(1).expect_said("Permission denied");

    workspace.succeed(&format!("chmod 700 store; {RECORD}"));
    assert_eq!(modes(&workspace, "-perm /077"), [""; 0]);
}

#[test]
fn a_stranger_who_makes_the_folder_first_in_a_public_place_gets_nothing() {
    let workspace = Workspace::empty();
    workspace.succeed(&format!("chmod +t .; install -d -o 1234 -g 1234 -m 2750 store; {RECORD}"));
    assert_eq!(modes(&workspace, r"-mindepth 1 \( -perm /077 -o ! -uid 0 \)"), [""; 0]);
}

#[test]
fn an_index_that_a_reader_saves_is_private_to_the_windows_owner() {
    let workspace = Workspace::empty();
    plant(&workspace, "store", "yesterday", 1);
    workspace.succeed("chown -R 1234:55 store; umask 0; $PROFILER history store --function leaf");
    assert_eq!(modes(&workspace, "-name '*.index'"), ["f 600 1234:55"]);
}
