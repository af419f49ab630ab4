//! Finding an address in a maple tree, which holds a process's VMAs from Linux 6.1 on.
//!
//! `bpf_find_vma` works only once in an interrupt, and a stack crosses several regions. This reads the
//! tree without its lock, so the caller must check that the entry is the one it asked for.

/// A node's 256 bytes: its parent, its pivots, then its slots.
pub type Node = [u64; 32];

/// Node kinds, as in the kernel's `enum maple_type`. User space checks these and the pivot counts
/// against the kernel's BTF.
pub const LEAF: u64 = 1;
pub const RANGE: u64 = 2;
pub const GAP_RANGE: u64 = 3;
pub const PIVOTS: usize = 15;
pub const GAP_RANGE_PIVOTS: usize = 9;

/// Enough for millions of regions.
pub const MAX_HEIGHT: u32 = 10;

/// A link is a node's address, with the node's kind in the low byte.
#[inline(always)]
pub const fn node_address(link: u64) -> u64 {
    link & !0xff
}

#[inline(always)]
const fn kind(link: u64) -> u64 {
    (link >> 3) & 15
}

#[inline(always)]
pub const fn is_leaf(link: u64) -> bool {
    kind(link) == LEAF
}

/// The link to read next or, in a leaf, what the tree holds at the address: 0 for nothing.
#[inline(always)]
pub fn descend(link: u64, node: &Node, address: u64) -> Option<u64> {
    let pivots = match kind(link) {
        LEAF | RANGE => PIVOTS,
        GAP_RANGE => GAP_RANGE_PIVOTS,
        _ => return None,
    };
    // A pivot is the last address of its slot. An unused one is 0, and stands for "all the rest".
    let slot =
        (0..pivots).find(|&slot| node[1 + slot].wrapping_sub(1) >= address.wrapping_sub(1)).unwrap_or(pivots);
    Some(node[(1 + pivots + slot) & 31])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(pivot_count: usize, pivots: &[u64]) -> Node {
        let mut node = [0; 32];
        node[1..][..pivots.len()].copy_from_slice(pivots);
        (0..=pivot_count).for_each(|slot| node[1 + pivot_count + slot] = 100 + slot as u64);
        node
    }

    #[test]
    fn a_pivot_is_the_last_address_of_its_slot() {
        let leaf = node(PIVOTS, &[0xfff, 0x1fff]);
        let found = [1, 0xfff, 0x1000, 0x1fff, 0x2000].map(|address| descend(LEAF << 3, &leaf, address));
        assert_eq!(found, [100, 100, 101, 101, 102].map(Some));
    }

    #[test]
    fn a_full_node_keeps_the_rest_in_its_last_slot() {
        let inner = node(GAP_RANGE_PIVOTS, &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(descend(GAP_RANGE << 3 | 6, &inner, 10), Some(109));
        assert_eq!(descend(0, &inner, 10), None);
    }
}
