//! Recognising a binary's code after a program has moved it into other memory, as for huge pages. The
//! binary's other segments are then still mapped around it.

use profiler_code::binary::{Layout, Segment};
use profiler_common::address::{Address, ElfAddress, FileOffset};

use super::Mapping;

/// No binary's data is further than this from its code.
const REACH: u64 = 2 << 30;

fn inode(mapping: &Mapping) -> Option<u64> {
    mapping.file().map(|name| name.inode)
}

/// The first mapping of another file above `moved`, in a process's whole listing.
pub fn next_file<'a>(listing: &'a [Mapping], moved: &Mapping) -> Option<&'a Mapping> {
    let mut above =
        listing.iter().filter(|other| other.addresses.start.0.wrapping_sub(moved.addresses.start.0) < REACH);
    above.find(|other| inode(other).is_some() && inode(other) != inode(moved))
}

/// The file offset of the code that belongs at `address`, if `neighbour`'s file is loaded around it.
pub fn moved_code_offset(
    listing: &[Mapping],
    neighbour: &Mapping,
    layout: &Layout,
    address: Address,
) -> Option<FileOffset> {
    let own = || listing.iter().filter(|mapping| inode(mapping) == inode(neighbour));
    let is_in_place = |segment: &Segment, bias: u64| {
        let at = Address(segment.address.0.wrapping_add(bias));
        let holder = listing.iter().find(|mapping| mapping.addresses.contains(&at));
        // Huge pages may take in the data next to the code.
        holder.is_some_and(|holder| {
            holder.addresses.contains(&address)
                || inode(holder) == inode(neighbour) && holder.offset_of(at) == segment.offset
        })
    };
    let data = || layout.segments.iter().filter(|segment| !segment.executable && segment.size > 0);
    let last = data().next_back()?;
    let mut biases = own().filter_map(|mapping| {
        let at = mapping.addresses.start.0.checked_add(last.offset.0.checked_sub(mapping.offset.0)?)?;
        mapping.addresses.contains(&Address(at)).then_some(at.wrapping_sub(last.address.0))
    });
    biases.find_map(|bias| {
        let code = layout
            .code()
            .find_map(|segment| segment.starting_at(ElfAddress(address.0.wrapping_sub(bias))))?;
        data().all(|segment| is_in_place(segment, bias)).then_some(code.offset)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Backing;

    fn offset_in(listing: &[(u64, u64, u64)]) -> Option<u64> {
        let segment = |address, offset, executable| Segment {
            address: ElfAddress(address),
            offset: FileOffset(offset),
            size: 0x800,
            executable,
        };
        let segments =
            vec![segment(0, 0, false), segment(0x1000, 0x1000, true), segment(0x3100, 0x2100, false)];
        let mapping = |&(start, offset, inode): &(u64, u64, u64)| Mapping {
            addresses: Address(start)..Address(start + 0x1000),
            offset: FileOffset(offset),
            backing: Backing::new(b"/app", 1, inode, 0, 0),
        };
        let listing: Vec<_> = listing.iter().map(mapping).collect();
        let neighbour = next_file(&listing, &mapping(&(0x51000, 0, 0)))?;
        moved_code_offset(&listing, neighbour, &Layout { segments, ..Layout::default() }, Address(0x51234))
            .map(|offset| offset.0)
    }

    #[test]
    fn code_is_a_binarys_only_where_all_of_that_binary_lies_around_it() {
        assert_eq!(offset_in(&[(0x50000, 0, 7), (0x51000, 0, 0), (0x53000, 0x2000, 7)]), Some(0x1234));
        assert_eq!(offset_in(&[(0x50000, 0, 7), (0x51000, 0, 0)]), None, "only its header is mapped");
        assert_eq!(offset_in(&[(0x51000, 0, 0), (0x53000, 0x2000, 7)]), None, "only its data is mapped");
        assert_eq!(
            offset_in(&[(0x50000, 0, 7), (0x51000, 0, 0), (0x54000, 0x2000, 7)]),
            None,
            "its data is elsewhere"
        );
    }
}
