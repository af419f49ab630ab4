// An XS module for every Perl: it calls back in both of Perl's ways, and makes system calls.
#include <config.h>
// A build may have been configured with an older C library than this machine's.
#undef I_XLOCALE
#include <EXTERN.h>
#include <perl.h>
#include <XSUB.h>
#undef _GNU_SOURCE
#include "burn.h"

static XSPROTO(camel_cpu_time) {
    dXSARGS;
    EXTEND(SP, items + 1);
    XSRETURN_NV(cpu_time());
}

static XSPROTO(camel_call) {
    dXSARGS;
    SV *callback = ST(items - 1);
    PUSHMARK(SP);
    call_sv(callback, G_DISCARD);
    XSRETURN_EMPTY;
}

// As List::Util does it, with one context for many calls.
static XSPROTO(camel_repeat) {
    dXSARGS;
    dMULTICALL;
    U8 gimme = G_SCALAR;
    CV *callback = (CV *)SvRV(ST(items - 1));
    PUSH_MULTICALL(callback);
    MULTICALL;
    MULTICALL;
    POP_MULTICALL;
    XSRETURN_EMPTY;
}

static XSPROTO(camel_read) {
    dXSARGS;
    static char zeros[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    for (double end = cpu_time() + SvNV(ST(items - 1)); cpu_time() < end;)
        if (read(file, zeros, sizeof zeros) < 0) abort();
    close(file);
    XSRETURN_EMPTY;
}

XSPROTO(boot_camel) {
    newXS("Camel::cpu_time", camel_cpu_time, __FILE__);
    newXS("Camel::call", camel_call, __FILE__);
    newXS("Camel::repeat", camel_repeat, __FILE__);
    newXS("Camel::read_zeros", camel_read, __FILE__);
}
