// Prints one Perl version's entry for layouts.rs. Compile it with the headers of a threaded build. An unthreaded one
// has the same structures, and keeps the interpreter's variables under their own symbols.
#include <config.h>
// A build may have been configured with an older C library than this machine's.
#undef I_XLOCALE
#include <EXTERN.h>
#include <perl.h>

#include "probe.h"

// What is the same in every version is a constant in profiler-common, or is not needed because it is 0.
#define SAME(condition) _Static_assert(condition, #condition " no longer holds")
SAME(offsetof(PERL_CONTEXT, cx_type) == 0 && offsetof(PERL_CONTEXT, blk_u16) == 2);
SAME(CXTYPEMASK == 0x0f && CXt_NULL == 0 && CXt_SUB == 9 && CXt_FORMAT == 10 && CXt_EVAL == 11);
SAME(CXp_SUB_RE == 0x40 && CXp_SUB_RE_FAKE == 0x80 && CXp_TRYBLOCK == 0x40);
SAME(PERLSI_REQUIRE == 9 && offsetof(PERL_SI, si_type) > offsetof(PERL_SI, si_cxsubix));
#ifdef CXt_DEFER
SAME(CXt_DEFER == 13);
#endif
SAME(offsetof(PERL_CONTEXT, blk_sub.cv) == offsetof(PERL_CONTEXT, blk_format.cv));
SAME(offsetof(PERL_CONTEXT, blk_sub.cv) > offsetof(PERL_CONTEXT, blk_eval.old_namesv));
SAME(offsetof(SV, sv_any) == 0 && SVTYPEMASK == 0xff && SVt_PVCV == 13 && SVt_PVFM == 14);
SAME(SVf_OOK == 0x02000000 && CVf_NAMED == 0x8000 && CVf_LEXICAL == 0x10000);
SAME(offsetof(HEK, hek_len) == 4 && offsetof(HEK, hek_key) == 8 && HVhek_UTF8 == 1);
SAME(offsetof(struct xpvhv_aux, xhv_name_u) == 0 && OP_DBSTATE == OP_NEXTSTATE + 1);

// Bit fields have no offset that the compiler could give.
static void check_bit_fields(void) {
    OP op = {.op_type = 0x1ff};
    PERL_CONTEXT context = {.blk_u16 = 1 << 7};
    U16 word;
    memcpy(&word, (char *)&op + offsetof(OP, op_targ) + sizeof op.op_targ, sizeof word);
    if (word != 0x1ff || CxOLD_OP_TYPE(&context) != 1) {
        fputs("an op's type has moved\n", stderr);
        exit(1);
    }
}

int main(void) {
    check_bit_fields();
    printf("Layout {");
    VALUE(minor, PERL_VERSION);
    AT(current_cop, PerlInterpreter, Icurcop);
    AT(current_stack, PerlInterpreter, Icurstackinfo);
    AT(stack_contexts, PERL_SI, si_cxstack);
    AT(stack_previous, PERL_SI, si_prev);
    AT(stack_top, PERL_SI, si_cxix);
    AT(stack_top_call, PERL_SI, si_cxsubix);
    AT(stack_type, PERL_SI, si_type);
    VALUE(context_bytes, sizeof(PERL_CONTEXT));
    AT(context_cop, PERL_CONTEXT, blk_oldcop);
    AT(context_return_op, PERL_CONTEXT, blk_sub.retop);
    AT(context_outer_call, PERL_CONTEXT, blk_sub.old_cxsubix);
    AT(context_cv, PERL_CONTEXT, blk_sub.cv);
    AT(context_file_name, PERL_CONTEXT, blk_eval.old_namesv);
    VALUE(op_type, offsetof(OP, op_targ) + sizeof(PADOFFSET));
    AT(cop_line, COP, cop_line);
    AT(cop_file, COP, cop_file);
    AT(sv_flags, SV, sv_flags);
    AT(sv_value, SV, sv_u);
    AT(string_length, XPV, xpv_cur);
    AT(cv_stash, XPVCV, xcv_stash);
    AT(cv_start, XPVCV, xcv_start_u);
    AT(cv_name, XPVCV, xcv_gv_u);
    AT(cv_file, XPVCV, xcv_file);
    AT(cv_flags, XPVCV, xcv_flags);
    AT(cv_depth, XPVCV, xcv_depth);
    AT(gv_name, XPVGV, xiv_u.xivu_namehek);
    AT(gv_stash, XPVGV, xnv_u.xgv_stash);
    AT(hv_last_bucket, XPVHV, xhv_max);
#if PERL_VERSION >= 36
    AT(hv_aux, struct xpvhv_with_aux, xhv_aux);
#else
    VALUE(hv_aux, 0);
#endif
    AT(aux_name_count, struct xpvhv_aux, xhv_name_count);
    VALUE(nextstate_op, 0);
    VALUE(dofile_op, 0);
    puts("},");
}
