//! Turning DWARF call frame information into rules.

use gimli::{AArch64, CfaRule, RegisterRule, UnwindSection};
use profiler_common::unwind::Rule;
use profiler_common::unwind::arm64::Frame;

use crate::unwind::code::Reader;
use crate::unwind::columns::CfiRow;

pub fn rule<'a>(cfi: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>) -> Rule {
    let CfiRow { fde, row, .. } = cfi;
    let link = fde.cie().return_address_register();
    if row.register(link) == Some(RegisterRule::Undefined) {
        return Rule::ENTRY;
    }
    let frame = || {
        let &CfaRule::RegisterAndOffset { register: base @ (AArch64::SP | AArch64::X29), offset } = row.cfa()
        else {
            return None;
        };
        let saved = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => {
                (register != link || link == AArch64::X30).then_some(None)
            }
            Some(RegisterRule::Offset(from_cfa)) => offset.checked_add(from_cfa).map(Some),
            _ => None,
        };
        let (fp, link) = (saved(AArch64::X29)?, saved(link)?);
        // glibc's lazy binding trampoline leaves out the two words that the PLT has pushed, link register and all.
        let size = link.map_or(offset, |link| offset.max(link.saturating_add(8)));
        Some(Frame { is_from_fp: base == AArch64::X29, size, fp, link })
    };
    // The one true signal frame is known by its code.
    let is_plain = !fde.is_signal_trampoline() && cfi.is_unchanged(AArch64::SP);
    let rule = frame().filter(|_| is_plain).map(Frame::rule);
    rule.filter(|&rule| rule != Rule::UNSUPPORTED).unwrap_or_else(|| cfi.in_columns())
}
