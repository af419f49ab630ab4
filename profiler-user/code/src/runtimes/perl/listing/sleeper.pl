# Prints its thread pointer and its frames as Perl gives them, and then waits inside them.
use strict;
use warnings;
use threads;

package Shop {    ## no critic (RequireFilenameMatchesPackage)
    sub FETCH {
        my ($level, @frames) = (0);
        my ($file, $line) = (__FILE__, __LINE__ + 7);
        while (my @call = caller $level++) {
            next if $call[3] eq '(eval)' && !defined $call[6];
            push @frames, "$call[3] " . ($file =~ s/^\(eval \d+/(eval/r) . ":$line";
            ($file, $line) = @call[1, 2];
        }
        my $pointer = unpack 'Q', unpack 'P8', pack 'Q', threads->_handle;
        syswrite(STDOUT, join("\t", $pointer, @frames, "(main) $file:$line") . "\n") and sysread STDIN, my $end, 1;
    }
    sub TIESCALAR { bless [], shift }
}

sub by_price { tie my $price, 'Shop'; return $price + 0 }

sub descend {
    my ($depth) = @_;
    for (1) { return eval { descend($depth - 1) } if $depth }
    my $closure = sub { my @sorted = sort by_price 1, 2 };
    return eval '$closure->()';    ## no critic (ProhibitStringyEval)
}

descend(3);
