//! With `--memory`, each runtime's own function is named as the one that grows.

use profiler_tests::dotnet::{self, NEWEST};
use profiler_tests::{Stacks, Workspace, wait_until};

/// Each program prints a line, and then keeps 256 KiB more every 20 ms.
fn expect_growth(workspace: &Workspace, command: &str, pattern: &str) {
    let workload = workspace.start_workload(&format!("exec {command}"));
    let flags = format!("--memory --store store --interval 300ms --pid {}", workload.pid());
    let profiler = workspace.start_profiler(&format!("exec $RECORD {flags}"));
    let pattern = format!("{pattern} .. [first·touch]");
    let stored = || Stacks::parse(&workspace.run("$PROFILER merge store -o -").stdout);
    wait_until(&format!("the store has `{pattern}`"), || stored().count(&pattern) > 2 << 20);
    profiler.interrupt(workspace).stacks.expect_some(&pattern);
}

fn expect_growth_of_script(command: &str, script: &str, pattern: &str) {
    let workspace = Workspace::empty();
    std::fs::write(workspace.path("script"), script).unwrap();
    expect_growth(&workspace, &format!("{command} script"), pattern);
}

#[test]
fn in_ruby() {
    let script = "def remember(kept) = kept << 'x' * (1 << 18)
        def serve(kept) = while kept.size < 4000 do remember(kept); sleep 0.02 end
        puts; $stdout.flush; serve([])";
    expect_growth_of_script("/usr/bin/ruby", script, "Object#serve Object#remember");
}

#[test]
fn in_php() {
    let script = r#"<?php function remember(&$kept) { $kept[] = str_repeat("x", 1 << 18); }
        function serve($kept) { while (count($kept) < 4000) { remember($kept); usleep(20000); } }
        echo "\n"; serve([]);"#;
    expect_growth_of_script("php -n -d memory_limit=-1", script, "serve remember");
}

#[test]
fn in_perl() {
    let script = r#"my ($size, @kept) = 1 << 18; sub remember { push @kept, "x" x $size }
        sub serve { while (@kept < 4000) { remember(); select undef, undef, undef, 0.02 } }
        $| = 1; print "\n"; serve();"#;
    expect_growth_of_script("/usr/bin/perl", script, "main::serve main::remember");
}

#[test]
fn in_node() {
    let script = "const kept = [];
        function remember() { kept.push(Buffer.alloc(1 << 18, 1)); }
        function serve() { remember(); if (kept.length < 4000) setTimeout(serve, 20); }
        console.log(); serve();";
    expect_growth_of_script("node", script, "serve remember");
}

#[test]
fn in_java() {
    let workspace = Workspace::built(
        "echo 'class Grow {
            static byte[][] kept = new byte[4000][];
            static void remember(int index) { kept[index] = new byte[1 << 18]; }
            public static void main(String[] arguments) throws Exception {
                System.out.println();
                for (int index = 0; index < kept.length; index++) { remember(index); Thread.sleep(20); }
            }
        }' >Grow.java; javac Grow.java",
    );
    expect_growth(&workspace, "java -Xmx2g Grow", "Grow.main Grow.remember");
}

#[test]
fn in_dotnet() {
    let workspace = Workspace::built(&format!(
        "echo 'using System.Runtime.CompilerServices;
        class Grow {{
            static byte[][] kept = new byte[4000][];
            [MethodImpl(MethodImplOptions.NoInlining)]
            static void Remember(int index) {{ System.Array.Fill(kept[index] = new byte[1 << 18], (byte)1); }}
            static void Main() {{
                System.Console.WriteLine();
                for (int index = 0; index < kept.Length; index++) {{ Remember(index); System.Threading.Thread.Sleep(20); }}
            }}
        }}' >Grow.cs; {} Grow.dll Grow.cs",
        dotnet::compiler(NEWEST)
    ));
    expect_growth(
        &workspace,
        &format!("{}/dotnet Grow.dll", dotnet::root(NEWEST)),
        "Grow.Main Grow.Remember",
    );
}
