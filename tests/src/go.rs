//! What `chain.go` must look like under every Go.

use crate::Workspace;

/// The frames of `chain.go`. A first sample in Go's signal handler, which has its own stack, lacks the root.
pub const GO_CHAIN: &str = "runtime.goexit runtime.main main.main main.middle main.leaf main.inlined";

/// The minor versions that `scripts/fetch-go` fetches.
pub const VERSIONS: [u32; 7] = [20, 21, 22, 23, 24, 25, 26];

pub fn check_every_way_of_linking(minor: u32) {
    let workspace = Workspace::built(&format!(
        "export GOTOOLCHAIN=local; unset GOROOT; go=$XDG_CACHE_HOME/profiler-dev/go/1.{minor}/bin/go
            printf 'package main\\n\\nimport \"C\"\\n' > c.go; cp $SRC/chain.go .
            $go build -o plain chain.go
            $go build -o pie -buildmode=pie -ldflags='-s -w' chain.go
            $go build -o external -ldflags='-s -w -linkmode=external' chain.go c.go
            $go build -o external_pie -buildmode=pie -ldflags='-s -w -linkmode=external' chain.go c.go"
    ));
    let outcome = workspace.record("sh -ec './plain; ./pie; ./external; ./external_pie'");
    for program in ["plain", "pie", "external", "external_pie"] {
        let stacks = outcome.stacks.matching(program);
        stacks.matching("main.inlined").expect_share(GO_CHAIN, 0.95);
    }
    assert!(outcome.stats["whole_share"].as_f64().unwrap() > 0.98, "1.{minor}: {}", outcome.stacks);
}
