# Usage: perl camel.pl SECONDS PART...
# Each part spends about that much CPU time under known callers. It needs camel.so in the current folder.
## no critic (ProhibitStringyEval, ProhibitNestedSubs, RequireBarewordIncludes, RequireFilenameMatchesPackage)
use strict;
use warnings;
use utf8;
no warnings 'recursion';    ## no critic (ProhibitNoWarnings)

our $seconds = shift;

DynaLoader::boot_DynaLoader('DynaLoader') if !defined &DynaLoader::dl_load_file;
my $library = DynaLoader::dl_load_file('./camel.so', 0) or die DynaLoader::dl_error();
DynaLoader::dl_install_xsub('Camel::boot', DynaLoader::dl_find_symbol($library, 'boot_camel'))->();

sub burn {
    my ($end, $sum) = (Camel::cpu_time() + (shift // $seconds), 0);
    while (Camel::cpu_time() < $end) { $sum = ($sum * 3 + $_) % 1009 for 1 .. 500 }
    return 0;
}

# Says "ready", then waits for a line: the profiler attaches in between.
sub gate {
    syswrite STDOUT, "\n";
    sysread STDIN, my $line, 1 or exit 1;
}

package Shop {
    use overload '+' => \&add;

    sub pay {
        my sub lexical { main::burn() }
        my $closure = sub { lexical() };
        for my $turn (1) {
            eval { $closure->() };    # The tests look for this line.
        }
    }
    sub add { main::burn() }
    sub TIESCALAR { bless [], shift }
    sub FETCH { main::burn() }
    sub DESTROY { main::burn() if ref $_[0] eq 'Shop' && @{ $_[0] } }
}

sub methods { Shop->pay }

# The linter cannot parse such names outside a string.
eval 'package Café; sub 计算 { main::burn() } sub main::names { 计算() } 1' or die $@;

sub write_module {
    open my $module, '>', $_[0] or die $!;
    print {$module} "$_[1];\n1;\n";
    close $module;
}

sub evals {
    eval 'burn(); 1' or die $@;
    write_module('Loaded.pm', 'use Nested; main::burn()');
    write_module('Nested.pm', 'BEGIN { main::burn() }');
    local @INC = '.';
    require 'Loaded.pm';
    do './Loaded.pm';
}

sub innermost { burn() }

# Here Perl begins a further run loop for the eval.
sub catching { eval { Camel::call(\&innermost) } }

sub repeated { burn($seconds / 2) }

sub callbacks {
    Camel::call(\&catching);
    Camel::repeat(\&repeated);
    Camel::read_zeros($seconds);
}

sub by_name { burn() }

sub in_block { Camel::call(\&innermost); 0 }

sub sorting {
    my @sorted = sort by_name 1, 2;
    @sorted = sort { in_block() } 1, 2;
}

sub in_regex { Camel::call(\&innermost) }

sub magic {
    tie my $tied, 'Shop';
    my $fetched = $tied;
    my $sum = bless([], 'Shop') + 1;
    { my $doomed = bless [1], 'Shop' }
    'a' =~ /a(?{ in_regex() })/;
}

sub on_signal { burn() }

sub signals {
    local $SIG{USR1} = \&on_signal;
    kill USR1 => $$;
    return;
}

sub worker { burn() }

sub forks {
    my $child = fork // die $!;
    if (!$child) { worker(); exit }
    waitpid $child, 0;
}

sub in_thread { burn() }

sub beside_thread { burn() }

sub threaded {
    require threads;
    my $thread = threads->create(\&in_thread);
    beside_thread();
    $thread->join;
}

sub descend { return $_[0] ? descend($_[0] - 1) + 0 : burn() }

sub deep { descend(1500) }

sub too_deep { descend(3000) }

# Makes a package with a sub and a closure, runs them for a moment, and frees all three.
sub run_new {
    my ($colour) = @_;
    eval qq{#line 1 "$colour.pl"
        package P$colour;
        sub named { my \$n = 0; sub { \$n += \$_ for 1 .. 2000 }->() }
        named();
        1} or die $@;
    delete $::{"P${colour}::"};
}

sub as_red { run_new('red') }

sub as_tan { run_new('tan') }

sub churn {
    my $end = Camel::cpu_time() + 6 * $seconds;
    while (Camel::cpu_time() < $end) { as_red(); as_tan() }
}

sub asleep { Camel::call(\&gate) }

main->can($_)->() for @ARGV;
