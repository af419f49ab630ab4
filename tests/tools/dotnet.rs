use profiler_tests::dotnet::{self, NEWEST, Shop};

#[test]
fn dotnet_methods_have_their_names_lines_and_callers() {
    Shop::new(NEWEST).check_frames();
}

#[test]
fn a_dotnet_method_never_gets_the_name_of_one_that_was_freed() {
    Shop::new(NEWEST).check_churn();
}

#[test]
fn dotnets_ready_to_run_code_has_names_and_lines_in_a_container() {
    Shop::new(NEWEST).check_ready_to_run_in_a_container(NEWEST);
}

#[test]
fn a_waiting_dotnet_thread_has_its_methods() {
    let stacks = Shop::new(NEWEST).record_with("--wall", "naps").stacks;
    stacks.expect_some(
        "__libc_start_main* .. Acme.Shop.Main Acme.Shop.Naps Acme.Shop.Nap System.Threading.Thread.Sleep",
    );
    // This one has slept since before the recording.
    stacks.expect_some("start_thread .. Acme.Shop.Hibernate System.Threading.Thread.Sleep");
}

#[test]
fn a_perf_map_doubles_no_dotnet_frame() {
    let mut shop = Shop::new(NEWEST);
    // It has a `/tmp` of its own, so that no map is left behind.
    let script = format!(
        "mkdir tmp; mount --rbind . /mnt; cd /mnt; mount --bind tmp /tmp; exec {} \"$@\"",
        shop.command
    );
    shop.command = format!("env DOTNET_PerfMapEnabled=1 unshare --mount sh -ec '{script}' sh");
    let stacks = shop.record("generics").stacks;
    shop.workspace.succeed("grep Shop::Burn tmp/perf-*.map");
    stacks.expect_whole(
        "Acme.Shop.Generics Acme.Shop.Repeat .. Acme.Cart<TItem>.Line.Price<TMoney> Acme.Shop.Burn",
    );
    stacks.expect_none("*Shop::*");
}

#[test]
fn a_single_file_dotnet_program_has_its_methods_once_each_and_the_lines_of_the_pdb_beside_it() {
    let (mut shop, root) = (Shop::new(NEWEST), dotnet::root(NEWEST));
    shop.workspace.succeed(&format!(
        "cp {root}/sdk/*/Microsoft.NET.HostModel.dll .
        {} Bundle.dll -reference:Microsoft.NET.HostModel.dll $SRC/Bundle.cs
        echo '{{\"runtimeOptions\": {{\"configProperties\": {{\"System.Globalization.Invariant\": true}}}}}}' >Shop.runtimeconfig.json
        framework=$(echo {root}/shared/Microsoft.NETCore.App/*)
        cp $framework/Microsoft.NETCore.App.deps.json Shop.deps.json
        {root}/dotnet Bundle.dll {root}/packs/*.Host.*/*/runtimes/*/native/singlefilehost $framework/*.dll Shop.dll Shop.*.json
        mv Shop.pdb single",
        dotnet::compiler(NEWEST)
    ));
    shop.command = "single/shop".into();
    let chain = "Acme.Shop.Main Acme.Shop.Framework System.Collections.Generic.List<T>.ForEach *b__* Acme.Shop.Repeat";
    shop.record("framework").stacks.expect_whole(&format!("__libc_start_main* .. {chain} Acme.Shop.Burn"));
    shop.expect_line("Acme.Shop.Framework", "Shop.cs", ".ForEach(");
}
