use profiler_tests::perl::Perl;

#[test]
fn every_perl_has_names_files_lines_and_order() {
    for version in ["5.32", "trixie", "5.44"] {
        Perl::fetched(version).check();
    }
}

#[test]
fn an_unthreaded_perl_has_them_too() {
    Perl::unthreaded().check();
}
