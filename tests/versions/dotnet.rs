use profiler_tests::dotnet::{NEWEST, Shop, UNSUPPORTED, VERSIONS};

#[test]
fn every_dotnet_has_names_lines_and_order() {
    for version in VERSIONS.into_iter().filter(|&version| version != NEWEST) {
        eprintln!(".NET {version}");
        let shop = Shop::new(version);
        shop.check_frames();
        shop.check_churn();
        shop.check_ready_to_run_in_a_container(version);
    }
}

/// Without ReadyToRun code, the layout must be found from what the JIT compiler has made.
#[test]
fn every_dotnet_in_other_modes() {
    for version in VERSIONS {
        for mode in ["DOTNET_ReadyToRun=0", "DOTNET_TieredCompilation=0", "DOTNET_EnableWriteXorExecute=0"] {
            eprintln!(".NET {version} {mode}");
            let mut shop = Shop::new(version);
            shop.command = format!("env {mode} {}", shop.command);
            let stacks = shop.record("calls").stacks;
            stacks.expect_whole(
                "__libc_start_main* .. Acme.Shop.Main .. Acme.Shop.Repeat .. Acme.Shop.Dispatch Acme.*.Area",
            );
        }
    }
}

#[test]
fn another_dotnet_gets_one_warning_and_native_stacks() {
    let outcome = Shop::new(UNSUPPORTED).record("natives");
    let warning = format!("is .NET {UNSUPPORTED}, which is not supported");
    assert_eq!(outcome.stderr.matches(&warning).count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("read_zeros .. ksys_read_[k]");
    assert_eq!(outcome.stat("interpreted"), 0);
}
