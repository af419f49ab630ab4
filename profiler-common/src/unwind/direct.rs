//! What every walker outside the kernel does alike.

/// The last three methods of a [`Walker`](crate::unwind::Walker), for one that no verifier checks.
#[macro_export]
macro_rules! direct_steps {
    () => {
        fn evaluate(&mut self, site: Site, column: Column, cursor: &Cursor, cfa: u64) -> Result<u64, Stop> {
            $crate::unwind::evaluate(self, site, column, cursor, cfa)
        }

        fn follow_go_switch(&mut self, rule: Rule, cursor: &mut Cursor) -> Result<(), Stop> {
            $crate::unwind::go::follow_switch(self, rule, cursor)
        }

        fn holds_return_address(&mut self, at: u64) -> bool {
            $crate::unwind::guess::holds_return_address(self, at)
        }
    };
}
